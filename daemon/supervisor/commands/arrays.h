/* Reads the key "arrays" of a request, which makes its item of several named arrays. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_ARRAYS_H
#define DAEMON_SUPERVISOR_COMMANDS_ARRAYS_H

#include "proto/named_arrays.h"
#include "proto/util/json.h"

struct array_layout {
    char lines[PARAMETER_TEXT_MAX + 1]; /* for each of the job's sets of parameters */
    size_t length;
    uint64_t item_bytes;
};

/* Reads the keys "type" and "shape" of an object. */
enum status arrays_read_shape(struct shape *shape, const cJSON *object, struct error *error);

/* If the request has a "size", each array has an "offset". Otherwise this chooses the offsets. If
 * `items` is not 0, each array must have the "data" of that many items. */
enum status arrays_read(struct array_layout *layout, const cJSON *request, uint64_t items,
                        struct error *error);

/* Decodes the data of a request that arrays_read has accepted. `set` has the layout's lines. */
enum status arrays_fill(const cJSON *request, const char *set, uint64_t item_bytes, uint64_t items,
                        uint8_t *memory, struct error *error);

#endif
