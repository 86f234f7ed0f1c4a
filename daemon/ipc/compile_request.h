/* What the supervisor and the compiler's process pass each other, in two memfds.
 *
 * A recipe is all that a kernel is made from, so equal recipes make equal kernels. It is a run of
 * fields, each a tag, a length, that many bytes and a NUL. The answer is a struct compiled, with
 * the cubin at RECIPE_IMAGE_OFFSET.
 */
#ifndef DAEMON_IPC_COMPILE_REQUEST_H
#define DAEMON_IPC_COMPILE_REQUEST_H

#include "kernels/compiler/compile.h"

/* The supervisor runs its own binary with this argument, and the GPU's architecture. */
#define COMPILER_ARGUMENT "--compiler"
#define COMPILER_SECONDS_MAX 120U /* of processor time */
#define COMPILER_BYTES_MAX (4 * GIB)
#define COMPILE_REQUEST_FD 3
#define ANSWER_FD 4
#define ANSWER_IMAGE_OFFSET (64 * KIB)

_Static_assert(sizeof(struct compiled) <= ANSWER_IMAGE_OFFSET, "the cubin comes after");

enum request_tag {
    REQUEST_CODE,
    REQUEST_FUNCTION,
    REQUEST_OPTION,
    REQUEST_HEADER_NAME,
    REQUEST_HEADER_TEXT, /* follows its name */
};

struct request_field {
    uint32_t tag;
    uint32_t length;
};

int compiler_main(const char *architecture);

#endif
