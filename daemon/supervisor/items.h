/* Items and results as JSON describes them. */
#ifndef DAEMON_SUPERVISOR_ITEMS_H
#define DAEMON_SUPERVISOR_ITEMS_H

#include "proto/format.h"
#include "proto/json.h"

#define ITEM_KEYS "pipeline", "format", "width", "height", "matrix", "range"

struct item {
    const char *pipeline; /* in the request */
    struct shape in;
    struct shape out;
};

/* Reads ITEM_KEYS and checks the pipeline against the input. `size` counts for plain bytes. */
enum status item_read(struct item *item, const cJSON *request, uint64_t size, struct error *error);

/* These return NULL if memory runs out. */
cJSON *item_shape_json(const struct shape *shape);
cJSON *item_array_json(const struct shape *shape, const uint8_t *bytes);
cJSON *item_stats_json(const uint64_t record[STATS_FIELDS]);

#endif
