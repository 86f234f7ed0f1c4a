/* Where a job's inputs and output lie, checked against what its client owns. */
#ifndef DAEMON_WORKER_RUN_BIND_H
#define DAEMON_WORKER_RUN_BIND_H

#include "daemon/worker/run/job.h"

static inline bool span_fits(const struct ring_span *span, uint64_t size)
{
    return span->offset <= size && span->size <= size - span->offset;
}

/* Also through two regions of one memfd. */
static inline bool places_overlap(const struct place *a, uint64_t a_size, const struct place *b,
                                  uint64_t b_size)
{
    return a->region->identity == b->region->identity && a->region->is_slab == b->region->is_slab &&
           ranges_overlap(a->offset, a_size, b->offset, b_size);
}

/* An empty span may have no region. `role` names it in an error. */
enum status places_find_span(const struct holdings *holdings, const struct ring_span *span,
                             const char *role, struct place *place, struct error *error);

/* Fills in the job's places from its shapes. */
enum status places_find(struct job *job, const struct ring_job *entry,
                        const struct holdings *holdings, struct error *error);

#endif
