/* An argument of `cubatch launch`: a number, or an array with the files that it is in. */
#ifndef CLIENT_CLI_COMMANDS_LAUNCH_OPERAND_H
#define CLIENT_CLI_COMMANDS_LAUNCH_OPERAND_H

#include "client/cli/errors.h"
#include "client/cli/formats/npy.h"

#include <cubatch.h>

struct operand {
    const char *text;
    enum cubatch_argument_kind kind;
    struct array array; /* its item_bytes and its rank are 0 while they are yet to be copied */
    bool has_shape;
    /* A number's. */
    const char *number;
    uint64_t value;
    /* An array's. */
    char input[PATH_MAX];
    const char *output;
    struct outfile file;
    cubatch_buffer buffer;
};

/* Call outfile_close on its file whether or not this succeeds. */
bool operand_parse(struct operand *operand, const char *text, struct problem *problem);

/* Fills in what an output or a number leaves to the first input, which may be NULL. */
bool operand_complete(struct operand *operand, const struct array *first, struct problem *problem);

#endif
