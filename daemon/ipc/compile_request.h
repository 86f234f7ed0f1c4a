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
#define RECIPE_FD 3
#define ANSWER_FD 4
#define RECIPE_IMAGE_OFFSET (64 * KIB)

_Static_assert(sizeof(struct compiled) <= RECIPE_IMAGE_OFFSET, "the cubin comes after");

enum recipe_tag {
    RECIPE_CODE,
    RECIPE_FUNCTION,
    RECIPE_OPTION,
    RECIPE_HEADER_NAME,
    RECIPE_HEADER_TEXT, /* follows its name */
};

struct recipe_field {
    uint32_t tag;
    uint32_t length;
};

int compiler_main(const char *architecture);

#endif
