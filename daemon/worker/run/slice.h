/* A slice is the part of a job that is in one batch: some of its items, a piece of one item, or a
 * cut of a long one. Most jobs are one slice. */
#ifndef DAEMON_WORKER_RUN_SLICE_H
#define DAEMON_WORKER_RUN_SLICE_H

#include "daemon/worker/run/job.h"

struct slice {
    struct job *job;
    const struct plan *plan;
    uint32_t first_item;
    uint32_t item_count;
    uint64_t offset; /* of a piece in its item, and otherwise 0 */
    uint64_t length; /* of the piece, or of each item */
    uint64_t moved_bytes;
    uint64_t scratch_bytes;
    uint64_t cost_ns;
    uint32_t partial_at; /* its first word among the batch's partial records */
    bool is_partial;     /* It is a piece or a cut, and so these two apply. */
    bool starts_item;
    bool ends_item;
};

/* Where each of its plan's slots is. A slot holds one value of every item, one after another. */
struct slice_scratch {
    uint8_t *slots[VALUES_MAX];
};

static inline struct slice slice_of_items(struct job *job, const struct plan *plan, uint32_t first,
                                          uint32_t count, uint64_t item_ns)
{
    return (struct slice){.job = job,
                          .plan = plan,
                          .first_item = first,
                          .item_count = count,
                          .length = job->length,
                          .moved_bytes = count * job->moved_bytes,
                          .scratch_bytes = count * job->memory.scratch_bytes,
                          .cost_ns = count * item_ns};
}

struct slice slice_of_piece(struct job *job, uint32_t item, uint64_t offset, uint64_t length);

static inline bool slice_is_piece(const struct slice *slice)
{
    return slice->length != slice->job->length;
}

/* `memory` has the slice's `scratch_bytes`, which are not 0. */
void slice_find_scratch(const struct slice *slice, uint8_t *memory, struct slice_scratch *scratch);

/* The slice's first item of a value that is in scratch. */
void slice_value_in_scratch(const struct slice *slice, const struct slice_scratch *scratch,
                            unsigned index, struct value *value);

/* Where a value is, for one of the items whose scratch a staged job holds. */
uint8_t *slice_held_value(struct job *job, unsigned index, uint32_t item);

/* Where the slice starts in one of its job's references. */
static inline uint64_t slice_offset_in(const struct slice *slice, const struct memory_ref *ref)
{
    return slice->first_item * ref->stride + slice->offset;
}

#endif
