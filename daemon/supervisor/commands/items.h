/* Items and results as JSON describes them. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_ITEMS_H
#define DAEMON_SUPERVISOR_COMMANDS_ITEMS_H

#include "proto/format.h"
#include "proto/util/json.h"

#define SHAPE_KEYS "format", "width", "height", "matrix", "range"

struct item {
    const char *pipeline; /* in the request */
    struct shape in;
    struct shape out;
};

/* Reads SHAPE_KEYS. `size` counts for bytes and f32. */
enum status item_read_shape(struct shape *shape, const cJSON *request, uint64_t size,
                            struct error *error);

/* Reads those and "pipeline", and checks the one against the other. */
enum status item_read(struct item *item, const cJSON *request, uint64_t size, struct error *error);

/* These return NULL if memory runs out. */
cJSON *item_shape_json(const struct shape *shape);
/* `bytes` are the job's output, and `record` is from its result. */
cJSON *item_result_json(const struct shape *shape, const uint8_t *bytes, const uint64_t *record);

#endif
