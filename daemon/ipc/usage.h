/* What each user has had of the device, and how long their jobs have waited for it. The supervisor
 * gives each user a row of the counters, and the worker adds to that row. */
#ifndef DAEMON_IPC_USAGE_H
#define DAEMON_IPC_USAGE_H

#include <stdatomic.h>
#include <stdint.h>

#define USAGE_ROWS 256U

/* Each doubling of a wait spans eight buckets. The last one takes any wait past half an hour. */
#define WAIT_BUCKETS 232U

struct usage {
    _Atomic uint64_t device_ns;
    /* Jobs, by the time from leaving the ring until their first batch started. */
    _Atomic uint64_t waits[WAIT_BUCKETS];
};

static inline unsigned wait_bucket(uint64_t wait_us)
{
    const unsigned shift = 60U - (unsigned)__builtin_clzll(wait_us | 8);
    const uint64_t bucket = 8 * (uint64_t)shift + (wait_us >> shift);

    return bucket < WAIT_BUCKETS ? (unsigned)bucket : WAIT_BUCKETS - 1;
}

/* The longest wait that goes in a bucket. */
static inline uint64_t wait_bucket_top_us(unsigned bucket)
{
    return bucket < 8 ? bucket : ((uint64_t)(bucket % 8 + 9) << (bucket / 8 - 1)) - 1;
}

#endif
