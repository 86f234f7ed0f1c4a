#include "client/cli/commands/run_refusals.h"

#include <stdlib.h>
#include <string.h>

static bool hold(struct refusals *refusals, const char *text)
{
    if (refusals->count == refusals->capacity) {
        const size_t capacity = 2 * refusals->capacity + 64;
        char **held = reallocarray(refusals->held, capacity, sizeof *held);

        if (!held)
            return false;
        refusals->held = held;
        refusals->capacity = capacity;
    }

    char *copy = strdup(text);
    if (copy)
        refusals->held[refusals->count++] = copy;
    return copy;
}

void refusals_add(struct refusals *refusals, const struct problem *problem)
{
    pthread_mutex_lock(&refusals->lock);
    if (!refusals->has_printed || refusals->has_success || !hold(refusals, problem->text))
        print_error("%s", problem->text);
    refusals->has_printed = true;
    pthread_mutex_unlock(&refusals->lock);
}

void refusals_note_success(struct refusals *refusals)
{
    pthread_mutex_lock(&refusals->lock);
    for (size_t i = 0; i < refusals->count; i++) {
        print_error("%s", refusals->held[i]);
        free(refusals->held[i]);
    }
    refusals->count = 0;
    refusals->has_success = true;
    pthread_mutex_unlock(&refusals->lock);
}

void refusals_close(struct refusals *refusals)
{
    if (refusals->count)
        print_error("the pipeline takes none of the inputs: it has refused %zu more",
                    refusals->count);
    for (size_t i = 0; i < refusals->count; i++)
        free(refusals->held[i]);
    free(refusals->held);
    pthread_mutex_destroy(&refusals->lock);
}
