/* Finds the ONNX Runtime that `cubatch doctor` should check. */
#ifndef CLIENT_CLI_COMMANDS_DOCTOR_RUNTIME_H
#define CLIENT_CLI_COMMANDS_DOCTOR_RUNTIME_H

#include <limits.h>

/* Gives $CUBATCH_ONNXRUNTIME, or else the service's setting, or else "" for the system's own. */
void runtime_find_configured(char path[PATH_MAX]);

#endif
