/* Reads what a request says about a job's input: its shape, its stack and its parameters. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_ITEMS_H
#define DAEMON_SUPERVISOR_COMMANDS_ITEMS_H

#include "proto/extension.h"
#include "proto/util/json.h"

#define ITEM_KEYS "format", "width", "height", "matrix", "range", "type", "shape", "params"

struct item {
    struct shape shape; /* of one item, if the job is a stack */
    uint64_t stack;     /* the number of items, or 0 if the job is not a stack */
    /* Sets of parameters, as an extension block has them. */
    char *sets;
    uint64_t sets_size;
    uint64_t set_count;
};

/* Reads ITEM_KEYS and "stack". `size` is that of all the data, and counts only for bytes and f32.
 * Call item_clear afterwards, even if this fails. */
enum status item_read(struct item *item, const cJSON *request, uint64_t size, struct error *error);
void item_clear(struct item *item);

static inline const char *item_first_set(const struct item *item)
{
    return item->sets ? item->sets : "";
}

/* Reads a key whose value is one of `names`, which ends with NULL. An absent key gives 0. */
enum status request_get_choice(const cJSON *request, const char *key, const char *const *names,
                               enum status refusal, uint32_t *index, struct error *error);

#endif
