/* The worker's counters. They are in a memfd that the supervisor also maps, so the `status` command
 * never has to ask the worker. */
#ifndef DAEMON_IPC_COUNTERS_H
#define DAEMON_IPC_COUNTERS_H

#include "daemon/ipc/usage.h"

/* `status` shows each counter as GROUP.NAME. A TOTAL keeps its value when the worker is replaced,
 * and a LEVEL starts again from 0. */
#define COUNTER_TABLE(X)                                                                           \
    X(jobs, completed, TOTAL)                                                                      \
    X(jobs, failed, TOTAL)                                                                         \
    X(jobs, streamed, TOTAL)                                                                       \
    X(jobs, staged, TOTAL)                                                                         \
    X(jobs, queued_us, TOTAL)                                                                      \
    X(jobs, running_us, TOTAL)                                                                     \
    X(batches, launched, TOTAL)                                                                    \
    X(batches, shared, TOTAL)                                                                      \
    X(batches, jobs, TOTAL)                                                                        \
    X(batches, largest, TOTAL)                                                                     \
    X(batches, kernels, TOTAL)                                                                     \
    X(batches, sliced, TOTAL)                                                                      \
    X(batches, cut, TOTAL)                                                                         \
    X(images, batches, TOTAL)                                                                      \
    X(images, decoded_hardware, TOTAL)                                                             \
    X(images, decoded_cuda, TOTAL)                                                                 \
    X(images, decoded_cpu, TOTAL)                                                                  \
    X(images, decoding_us, TOTAL)                                                                  \
    X(images, encoded, TOTAL)                                                                      \
    X(video, streams, LEVEL)                                                                       \
    X(video, bytes, LEVEL)                                                                         \
    X(video, decoded_hardware, TOTAL)                                                              \
    X(video, decoded_cpu, TOTAL)                                                                   \
    X(video, damaged, TOTAL)                                                                       \
    X(memory, total, TOTAL)                                                                        \
    X(memory, free, LEVEL)                                                                         \
    X(memory, budget, LEVEL)                                                                       \
    X(memory, used, LEVEL)                                                                         \
    X(memory, engines, LEVEL)                                                                      \
    X(memory, peak, TOTAL)                                                                         \
    X(memory, failed_allocations, TOTAL)                                                           \
    X(buffers, spills, TOTAL)                                                                      \
    X(buffers, loads, TOTAL)                                                                       \
    X(regions, unpinned_bytes, LEVEL)

enum counter_kind {
    COUNTER_TOTAL,
    COUNTER_LEVEL
};

struct counters {
#define X(group, name, kind) _Atomic uint64_t group##_##name;
    COUNTER_TABLE(X)
#undef X
    struct usage users[USAGE_ROWS];
};

/* Relaxed accesses are enough, because the counters have one writer at a time. It counts a job
 * before it publishes the job's completion, and that release store also orders the count. */
static inline uint64_t counter_get(const _Atomic uint64_t *counter)
{
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static inline void counter_set(_Atomic uint64_t *counter, uint64_t value)
{
    atomic_store_explicit(counter, value, memory_order_relaxed);
}

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
    counter_set(counter, counter_get(counter) + amount);
}

static inline void counter_raise(_Atomic uint64_t *counter, uint64_t value)
{
    if (value > counter_get(counter))
        counter_set(counter, value);
}

static inline void counters_reset_levels(struct counters *counters)
{
#define X(group, name, kind)                                                                       \
    if (COUNTER_##kind == COUNTER_LEVEL)                                                           \
        counter_set(&counters->group##_##name, 0);
    COUNTER_TABLE(X)
#undef X
}

#endif
