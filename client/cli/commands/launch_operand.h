/* Parses an argument of `cubatch launch`. It is a number, or an array with its input and output
 * files. */
#ifndef CLIENT_CLI_COMMANDS_LAUNCH_OPERAND_H
#define CLIENT_CLI_COMMANDS_LAUNCH_OPERAND_H

#include "client/cli/errors.h"
#include "client/cli/formats/npy.h"

#include <cubatch.h>

struct operand {
    const char *text;
    enum cubatch_argument_kind kind;
    /* An output's `item_bytes` and `rank` are 0 until they are copied from the first input, unless
     * the argument gives them. */
    struct array array;
    bool has_shape;
    /* These fields are for a number. */
    const char *number;
    uint64_t value;
    /* These fields are for an array. */
    char input[PATH_MAX];
    const char *output;
    struct outfile file;
    cubatch_buffer buffer;
};

/* Call outfile_close on the operand's file whether or not this succeeds. */
bool operand_parse(struct operand *operand, const char *text, struct problem *problem);

/* Fills in what depends on the first input: an output's default type and shape, or the number
 * `len`. `first` is NULL if there is no input. */
bool operand_complete(struct operand *operand, const struct array *first, struct problem *problem);

#endif
