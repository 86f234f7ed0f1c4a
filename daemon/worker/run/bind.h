/* Where a job's inputs and output lie, checked against what its client owns. */
#ifndef DAEMON_WORKER_RUN_BIND_H
#define DAEMON_WORKER_RUN_BIND_H

#include "daemon/worker/run/job.h"

static inline bool span_fits(const struct ring_span *span, uint64_t size)
{
    return span->offset <= size && span->size <= size - span->offset;
}

/* Also through two regions of one memfd. */
static inline bool refs_overlap(const struct memory_ref *a, uint64_t a_size,
                                const struct memory_ref *b, uint64_t b_size)
{
    return a->region->identity == b->region->identity && a->region->is_slab == b->region->is_slab &&
           ranges_overlap(a->offset, a_size, b->offset, b_size);
}

/* An empty span may have no region. `role` names it in an error. */
enum status bind_span(const struct resource_table *resources, const struct ring_span *span,
                      const char *role, struct memory_ref *place, struct error *error);

/* Fills in the job's places from its shapes. */
enum status bind_job(struct job *job, const struct ring_job *entry,
                     const struct resource_table *resources, struct error *error);

#endif
