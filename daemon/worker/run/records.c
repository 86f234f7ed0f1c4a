#include "daemon/worker/run/records.h"

#include <string.h>

enum status records_check_client_piece(const struct job *job, struct error *error)
{
    if (job->plan->partial_words > JOURNAL_KEPT_WORDS)
        return failure(error, STATUS_LIMIT,
                       "the pipeline's records are too large to keep from piece to piece: send the "
                       "item whole, or use fewer of them");
    if ((job->flags & RING_CONTINUES) &&
        !journal_kept(job->ring->journal, job->pipeline.open->handle))
        return failure(error, STATUS_BAD_REQUEST,
                       "the piece continues no item: the one before it failed, or was the last");
    return STATUS_OK;
}

static void merge_all(const struct plan *plan, uint64_t *total, const uint64_t *next)
{
    for (const struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count;
         node++) {
        const uint32_t at = plan->values[node->out].partial_at;

        if (node->kind->partial_words)
            node->kind->merge(total + at, next + at);
    }
}

/* Writes one node's record for each of the slice's items to its output. */
static enum status write_records(const struct slice *slice, const struct plan_node *node,
                                 const uint64_t *partials, const struct route *route,
                                 struct error *error)
{
    const struct memory_ref *ref = job_ref_of(slice->job, node->out);
    const uint64_t size = slice->plan->values[node->out].shape.size;
    const bool is_for_buffer = ref->region->is_slab;
    uint8_t *output = ref_address(ref) + slice->first_item * ref->stride;
    uint8_t *written = is_for_buffer ? route->staging->buffer + route->staging->used : output;
    const uint64_t stride = is_for_buffer ? size : ref->stride;
    const struct copy upload = {output, written, ref->stride, size, size, slice->item_count};
    uint64_t record[PARTIAL_WORDS_MAX];

    for (uint64_t i = 0; i < slice->item_count; i++) {
        node->kind->finish(partials + i * slice->plan->partial_words, record);
        memcpy(written + i * stride, record, size);
    }
    if (!is_for_buffer)
        return STATUS_OK;
    route->staging->used += slice->item_count * size;
    assert(route->staging->used <= STAGING_BYTES);
    return route->backend->calls->copy(route->backend, route->lane, &upload, error);
}

static enum status write_all(const struct slice *slice, const uint64_t *partials,
                             const struct route *route, struct error *error)
{
    const struct plan *plan = slice->plan;

    for (const struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count;
         node++) {
        const struct plan_value *value = &plan->values[node->out];

        if (!value->is_record)
            continue;
        if (value->result == 0 && slice->first_item == 0 && ring_result_holds(value->shape.size))
            records_write_to_ring(slice->job, node->kind, partials + value->partial_at);
        if (!slice->job->pipeline.record_in_ring &&
            write_records(slice, node, partials + value->partial_at, route, error))
            return error_status(error);
    }
    return STATUS_OK;
}

/* The records of such a job cover all of its item so far. */
static enum status write_client_piece(const struct slice *slice, const uint64_t *partials,
                                      const struct route *route, struct error *error)
{
    const struct job *job = slice->job;
    const uint32_t words = slice->plan->partial_words;
    const uint64_t handle = job->pipeline.open->handle;
    const uint64_t *kept =
        job->flags & RING_CONTINUES ? journal_kept(job->ring->journal, handle) : NULL;
    uint64_t total[JOURNAL_KEPT_WORDS] = {0};

    if (kept)
        memcpy(total, kept, words * sizeof *total);
    merge_all(slice->plan, total, partials);
    journal_keep(job->ring->journal, job->slot, handle, total,
                 job->flags & RING_MORE_FOLLOWS ? words : 0);
    return write_all(slice, total, route, error);
}

enum status records_store_any(const struct slice *slice, const uint64_t *partials,
                              const struct route *route, struct error *error)
{
    const struct job *job = slice->job;

    if (slice->is_partial) {
        const uint64_t words = slice->plan->partial_words;

        if (slice->starts_item)
            memset(job->parts->partial, 0, slice->item_count * words * sizeof *partials);
        for (uint32_t i = 0; i < slice->item_count; i++)
            merge_all(slice->plan, job->parts->partial + i * words, partials + i * words);
        partials = job->parts->partial;
        if (!slice->ends_item)
            return STATUS_OK;
    }
    return job_is_client_piece(job) ? write_client_piece(slice, partials, route, error)
                                    : write_all(slice, partials, route, error);
}
