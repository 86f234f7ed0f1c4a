/* A .npy file whose first axis has a row for each input. Any thread may write its rows, in any
 * order. */
#ifndef CLIENT_CLI_FORMATS_STACK_H
#define CLIENT_CLI_FORMATS_STACK_H

#include "client/cli/formats/npy.h"

#include <pthread.h>

struct stack {
    struct outfile file;
    uint64_t rows;
    pthread_mutex_t lock;   /* This guards the fields below, until they have been set. */
    const char *first_name; /* This input gave the rows their shape. It is NULL until one has. */
    struct array row;
    uint64_t header_bytes;
};

/* Call stack_close whether or not this succeeds. */
bool stack_create(struct stack *stack, const char *path, uint64_t rows, struct problem *problem);

/* Call this before writing an input's row. It fails if another input's row has another shape or
 * type. That is reported at once and stops the run, as does any failure to write. `name` must last
 * as long as the stack. */
bool stack_admit(struct stack *stack, const char *name, const struct array *row,
                 struct problem *problem);

/* `offset` is in the row. */
bool stack_write(struct stack *stack, uint64_t row, uint64_t offset, const void *data, size_t size,
                 struct problem *problem);

/* Gives the file its name. Every row must have been written. */
bool stack_commit(struct stack *stack, struct problem *problem);
void stack_close(struct stack *stack);

#endif
