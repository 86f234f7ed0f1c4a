/* What the worker has learnt of one model, in a memfd that the supervisor holds. So it outlives
 * the worker, and the supervisor can compile plans and report on the model without asking. It
 * starts as zeros, and only the worker's scheduling thread writes it. */
#ifndef DAEMON_IPC_MODEL_INFO_H
#define DAEMON_IPC_MODEL_INFO_H

#include "kernels/engines/model_engine.h"

/* Bucket i counts the batches of more than 2^(i-1) items, and at most 2^i. */
#define MODEL_BATCH_BUCKETS 7U

struct model_counters {
    /* These two are levels, and the supervisor clears them when a worker dies. */
    _Atomic uint64_t is_loaded;
    _Atomic uint64_t bytes; /* of device memory */
    _Atomic uint64_t loads;
    _Atomic uint64_t items;
    _Atomic uint64_t batches;
    _Atomic uint64_t largest_batch;
    _Atomic uint64_t batch_limit; /* the most items that its last batch could have had */
    _Atomic uint64_t halvings;    /* of a batch that ran out of memory */
    _Atomic uint64_t running_us;
    _Atomic uint64_t sizes[MODEL_BATCH_BUCKETS];
};

struct model_info {
    /* It is stored after the signature and the placement, which then never change. */
    _Atomic bool is_known;
    uint32_t unfinished_attempts; /* loads and trials in a row that a worker did not survive */
    struct model_placement placement;
    struct model_counters counters;
    struct model_facts facts;
};

#endif
