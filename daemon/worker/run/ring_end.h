/* The worker's end of one client's ring: what a job needs in order to be committed there. */
#ifndef DAEMON_WORKER_RUN_RING_END_H
#define DAEMON_WORKER_RUN_RING_END_H

#include "daemon/ipc/counters.h"
#include "daemon/ipc/journal.h"
#include "daemon/worker/memory/model.h"
#include "daemon/worker/memory/region.h"
#include "daemon/worker/run/corrections.h"

/* All rings share one of these. */
struct completions {
    struct counters *counters;
    struct list unpublished; /* rings with completions that their clients cannot see yet */
};

struct ring_end {
    struct ring shared;
    struct journal *journal;
    struct region_owner owner;
    bool closed;           /* Nobody will read another result. */
    bool is_behind;        /* Jobs were left in the ring when it was last read. */
    uint32_t job_count;    /* that are queued or on a lane */
    uint32_t frame_count;  /* of those jobs, on pipelines that keep state */
    uint64_t plan_bytes;   /* that those jobs hold in plans for single items */
    uint64_t staged_bytes; /* of scratch, that those jobs hold between stages */
    struct list videos;    /* of its open pipelines */
    uint32_t parked_count; /* This many of those have a parked job. */
    struct completions *completions;
    struct list unpublished;
    /* If preparing a job fails with STATUS_NEEDS_TRIAL, these two say what it needs. */
    struct model *trial_model;
    struct trial_inputs trial_inputs;
    struct corrections corrections; /* for its jobs that have no pipeline */
};

#endif
