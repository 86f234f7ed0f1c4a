#ifndef DAEMON_COMPILER_SANDBOX_H
#define DAEMON_COMPILER_SANDBOX_H

#include "proto/util/error.h"

/* From here on the process can compute, and use the descriptors that it has. To it, no file
 * exists. NVRTC would otherwise print any file that an #include names. */
enum status sandbox_enter(struct error *error);

#endif
