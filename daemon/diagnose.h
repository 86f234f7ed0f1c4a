/* The part of `cubatch doctor` that needs CUDA or another user's rights. */
#ifndef DAEMON_DIAGNOSE_H
#define DAEMON_DIAGNOSE_H

#define DIAGNOSE_ARGUMENT "--diagnose"

/* The arguments are a uid, and a GPU's number or "-" to start no CUDA. Prints a JSON array. */
int diagnose_main(int argc, char **argv);

#endif
