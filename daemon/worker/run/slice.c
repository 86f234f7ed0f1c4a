#include "daemon/worker/run/slice.h"

struct slice slice_of_piece(struct job *job, uint32_t item, uint64_t offset, uint64_t length)
{
    const struct plan *plan = job_plan_of(job, item);
    struct slice slice =
        slice_of_items(job, plan, item, 1,
                       (uint64_t)((double)job->cost_ns * (double)length / (double)job->length));

    slice.is_partial = true;
    slice.starts_item = offset == 0;
    slice.ends_item = offset + length == job->length;
    slice.offset = offset;
    slice.length = slice.moved_bytes = length;
    slice.scratch_bytes = job->piece_factor * round_up(length, SCRATCH_ALIGNMENT);
    for (unsigned i = 0; i < plan->pipeline->result_count; i++)
        slice.moved_bytes += plan->values[plan->pipeline->results[i].value].is_record ? 0 : length;
    return slice;
}

void slice_find_scratch(const struct slice *slice, uint8_t *memory, struct slice_scratch *scratch)
{
    const struct plan *plan = slice->plan;
    uint64_t slot_bytes[VALUES_MAX];

    plan_slots(plan, plan->intermediates | slice->job->pipeline.copied, slice->length, slot_bytes);
    for (unsigned slot = 0; slot < plan->slot_count; slot++) {
        scratch->slots[slot] = memory;
        memory += slice->item_count * slot_bytes[slot];
    }
}

void slice_value_in_scratch(const struct slice *slice, const struct slice_scratch *scratch,
                            unsigned index, struct value *value)
{
    const struct plan_value *planned = &slice->plan->values[index];
    const uint64_t size = plan_value_size(planned, slice->length);

    value_set_packed(value, &planned->shape,
                     size ? scratch->slots[planned->slot] : empty_region.device);
    value->size = size;
    for (unsigned i = 0; i < PLANES_MAX; i++)
        value->strides[i] = round_up(size, SCRATCH_ALIGNMENT);
}

uint8_t *slice_held_value(struct job *job, unsigned index, uint32_t item)
{
    const uint32_t first = job->parts->next_item;
    const struct slice slice =
        slice_of_items(job, job_plan_of(job, first), first, job->parts->scratch.items, 0);
    struct slice_scratch scratch;
    struct value value;

    slice_find_scratch(&slice, job->parts->scratch.arena.base, &scratch);
    slice_value_in_scratch(&slice, &scratch, index, &value);
    return value.planes[0] + item * value.strides[0];
}
