/* Where a job's inputs and output lie, checked against what its client owns. */
#ifndef DAEMON_WORKER_PLACES_H
#define DAEMON_WORKER_PLACES_H

#include "daemon/worker/job.h"

static inline bool span_fits(const struct ring_span *span, uint64_t size)
{
    return span->offset <= size && span->size <= size - span->offset;
}

/* Fills in the job's places from its shapes. `second_size` is 0 if it has no second input. */
enum status places_find(struct job *job, const struct ring_job *entry,
                        const struct holdings *holdings, uint64_t second_size, struct error *error);

#endif
