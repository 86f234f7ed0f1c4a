/* Reads what a request says about a job's input: its shape, its stack and its parameters. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_ITEMS_H
#define DAEMON_SUPERVISOR_COMMANDS_ITEMS_H

#include "proto/extension.h"
#include "proto/util/json.h"

#define ITEM_KEYS                                                                                  \
    "format", "width", "height", "matrix", "range", "type", "shape", "arrays", "params"

struct item {
    struct shape shape; /* of one item, if the job is a stack */
    uint64_t stack;     /* the number of items, or 0 if the job is not a stack */
    bool has_arrays;    /* It is several named arrays. */
    /* Sets of parameters, as an extension block has them. Each describes any named arrays too. */
    char *sets;
    uint64_t sets_size;
    uint64_t set_count;
};

/* Reads ITEM_KEYS and "stack". `size` is that of all the data, and counts only for bytes and f32.
 * With `has_data`, named arrays must have their data. Call item_clear even if this fails. */
enum status item_read(struct item *item, const cJSON *request, uint64_t size, bool has_data,
                      struct error *error);
void item_clear(struct item *item);

static inline const char *item_first_set(const struct item *item)
{
    return item->sets ? item->sets : "";
}

#endif
