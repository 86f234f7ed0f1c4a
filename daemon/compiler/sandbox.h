/* The seccomp filter that confines the compiler. */
#ifndef DAEMON_COMPILER_SANDBOX_H
#define DAEMON_COMPILER_SANDBOX_H

#include "proto/util/error.h"

/* After this call the process can only compute, and use the descriptors that it has. Every file
 * appears not to exist. Without that, NVRTC would print any file that an #include names. */
enum status sandbox_enter(struct error *error);

#endif
