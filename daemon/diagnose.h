/* The checks of `cubatch doctor` that need CUDA or another user's rights. The command runs the
 * daemon's binary with DIAGNOSE_ARGUMENT to make them. */
#ifndef DAEMON_DIAGNOSE_H
#define DAEMON_DIAGNOSE_H

#define DIAGNOSE_ARGUMENT "--diagnose"

/* The first argument is the uid to check for. The second is a GPU's number, or "-" if CUDA must not
 * be started. A third may give the setting onnxruntime. It prints the findings as a JSON array. */
int diagnose_main(int argc, char **argv);

#endif
