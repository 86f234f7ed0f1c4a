/* If a model does not suit the pipeline or the inputs, every input fails. So only the first such
 * error is printed, and the others are held back until some input has succeeded. */
#ifndef CLIENT_CLI_COMMANDS_RUN_REFUSALS_H
#define CLIENT_CLI_COMMANDS_RUN_REFUSALS_H

#include "client/cli/errors.h"

#include <pthread.h>
#include <stddef.h>

/* Start with zeros, apart from the lock. Any thread may call the first two functions. */
struct refusals {
    pthread_mutex_t lock;
    bool has_printed;
    bool has_success;
    char **held;
    size_t count;
    size_t capacity;
};

void refusals_add(struct refusals *refusals, const struct problem *problem);
void refusals_note_success(struct refusals *refusals);

/* Says how many are still held back, and frees them. */
void refusals_close(struct refusals *refusals);

#endif
