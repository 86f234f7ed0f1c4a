/* Turns a user's source or PTX into a cubin, with no GPU and no driver. This is for a process that
 * compiles once and ends, so nothing is freed. */
#ifndef KERNELS_COMPILER_COMPILE_H
#define KERNELS_COMPILER_COMPILE_H

#include "kernels/compiler/signature.h"
#include "proto/util/error.h"

#include <stddef.h>

/* What the source is called in the log. */
#define COMPILE_FILE_NAME "<source>"
#define COMPILE_LOG_BYTES (16 * KIB)

/* Zero is an empty set. */
struct headers {
    const char **names;
    const char **texts;
    size_t count;
};

struct compilation {
    const uint8_t *code; /* followed by a NUL */
    size_t size;
    const char *function; /* or "" */
    const char *options[KERNEL_OPTIONS_MAX];
    unsigned option_count;
    struct headers headers;
    unsigned architecture; /* such as 90, or 0 for any */
};

struct compiled {
    struct error error; /* its status is the outcome */
    struct signature signature;
    char symbol[SYMBOL_BYTES];
    char log[COMPILE_LOG_BYTES];
    uint64_t image_size;
};

/* Refuses an option that could name a file, or is not known to be harmless. */
enum status compile_check_option(const char *option, struct error *error);

/* Loads the libraries and the toolkit's headers that the code needs. After this, no file is. */
enum status compile_prepare(struct compilation *work, struct error *error);

/* Fills in a zeroed `result`. `image` is the cubin, if the outcome is a success. */
void compile_run(const struct compilation *work, struct compiled *result, const uint8_t **image);

/* Keeps both pointers. Of two with one name, the first counts. */
enum status headers_add(struct headers *headers, const char *name, const char *text,
                        struct error *error);

#endif
