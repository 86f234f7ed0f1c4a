/* A kernel's file, with the headers beside it that it includes. */
#ifndef CLIENT_CLI_COMMANDS_KERNEL_FILE_H
#define CLIENT_CLI_COMMANDS_KERNEL_FILE_H

#include "client/cli/errors.h"

#include <cubatch.h>

#define CODE_OPTIONS_MAX 64
#define CODE_HEADERS_MAX 256

#define CODE_HELP                                                                                  \
    "  -D NAME[=VALUE]    defines a macro for the kernel's source\n"                               \
    "  --compile OPTION   passes the compiler an option, such as --use_fast_math\n"

/* Zero is one with no file and no options. */
struct code {
    const char *path;
    char *data;
    uint64_t size;
    char *options[CODE_OPTIONS_MAX + 1];
    char *headers[2 * CODE_HEADERS_MAX + 1]; /* names and texts in turn */
};

bool code_add_option(struct code *code, const char *prefix, const char *text,
                     struct problem *problem);
bool code_read(struct code *code, struct problem *problem);
void code_clear(struct code *code);

/* Returns a cubatch status. Unless `quiet`, prints what the compiler said. */
int code_load(const struct code *code, cubatch *gpu, const char *function, bool quiet,
              cubatch_kernel *kernel);

/* Loads the function of each kernel step in a pipeline. */
int code_load_steps(const struct code *code, cubatch *gpu, const char *pipeline, bool quiet);

#endif
