/* An item may be several named arrays, for a model with several inputs. The item is then a run of
 * bytes, and its set of parameters has a line for each array:
 *
 *     =TYPE DIMENSIONS OFFSET NAME        such as: =i64 1x128 1024 attention_mask
 *
 * The dimensions of a scalar are "-". The name is the rest of the line. The offset is from the
 * item's start, and is a multiple of the element's size. */
#ifndef PROTO_NAMED_ARRAYS_H
#define PROTO_NAMED_ARRAYS_H

#include "proto/format.h"

#include <stddef.h>

#define NAMED_ARRAY_MARK '='

struct named_array {
    char name[MODEL_PORT_NAME_MAX + 1];
    struct shape shape; /* Its format is ARRAY. */
    uint64_t offset;
};

struct named_arrays {
    unsigned count;
    struct named_array arrays[MODEL_INPUTS_MAX];
};

/* Appends a line to a set of `*length` bytes, unless that would not read back the same. */
enum status named_array_append(char set[PARAMETER_TEXT_MAX + 1], size_t *length, const char *name,
                               const struct shape *shape, uint64_t offset, struct error *error);

/* Reads a set's arrays, and checks that each lies inside an item of that size. */
enum status named_arrays_read(struct named_arrays *arrays, const char *set, uint64_t item_bytes,
                              struct error *error);

#endif
