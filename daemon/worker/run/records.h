/* Finishes the records that a slice's kernels have made, and writes them where their job wants
 * them. */
#ifndef DAEMON_WORKER_RUN_RECORDS_H
#define DAEMON_WORKER_RUN_RECORDS_H

#include "daemon/worker/run/slice.h"
#include "daemon/worker/run/staging.h"

/* A client may send one item as several jobs, and the journal then keeps its records between them.
 */
static inline bool job_is_client_piece(const struct job *job)
{
    return (job->flags & RING_PIECE_FLAGS) && job->kind == JOB_PIPELINE && job->pipeline.open &&
           job->pipeline.open->pipeline.makes_record && !job->pipeline.open->pipeline.keeps_state;
}

/* Refuses such a job if its records cannot be kept, or if it continues no item. */
enum status records_check_client_piece(const struct job *job, struct error *error);

/* The part of records_store for any but the commonest job. */
enum status records_store_any(const struct slice *slice, const uint64_t *partials,
                              const struct route *route, struct error *error);

/* Writing straight to the ring matters. Reading back a record that was built on the stack would
 * wait for every earlier store, and those miss the cache. */
static inline void records_write_to_ring(const struct job *job, const struct step_kind *kind,
                                         const uint64_t *partial)
{
    uint64_t *record = job->ring->shared.results[job->slot].record;

    for (unsigned i = 0; i < RING_RECORD_FIELDS; i++)
        record[i] = 0;
    kind->finish(partial, record);
}

/* `partials` are the slice's own. Records for a buffer are put in the route's staging, which is
 * otherwise empty, and their upload is put on its lane. Only that can fail. */
static inline enum status records_store(const struct slice *slice, const uint64_t *partials,
                                        const struct route *route, struct error *error)
{
    const struct job *job = slice->job;
    const struct plan *plan = slice->plan;

    if (plan->partial_words == 0)
        return STATUS_OK;
    if (!job->pipeline.record_in_ring || job->parts || (job->flags & RING_PIECE_FLAGS))
        return records_store_any(slice, partials, route, error);
    records_write_to_ring(job, plan->nodes[plan->node_count - 1].kind, partials);
    return STATUS_OK;
}

#endif
