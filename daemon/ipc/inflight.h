/* What is on the device, in a memfd of the supervisor's. The worker lists a batch before it starts
 * and until all of it has committed, so whatever way it dies, the supervisor can tell with what. */
#ifndef DAEMON_IPC_INFLIGHT_H
#define DAEMON_IPC_INFLIGHT_H

#include "kernels/backend/backend.h"
#include "proto/bounds.h"

#include <stdatomic.h>

#define BATCH_JOBS_MAX 4096U

struct inflight_entry {
    uint64_t session;
    uint32_t slot;
    bool is_part; /* Other lanes may have more of the same job. */
};

struct inflight_lane {
    _Atomic uint32_t count; /* stored last; 0 while the lane is idle */
    _Atomic bool is_users;
    _Atomic uint64_t started_ns;
    _Atomic uint64_t limit_ns; /* 0 for none */
    bool in_place;
    uint64_t programs[PIPELINE_KERNELS_MAX]; /* the users' kernels; 0 for none */
    struct inflight_entry entries[BATCH_JOBS_MAX];
};

struct inflight_table {
    /* The supervisor looks at the time limits while this is set. It clears it and then reads the
     * counts; the worker stores a count and then reads it, and if it is clear raises an eventfd. */
    _Atomic bool watched;
    /* The worker's last words, if it has any: STATUS_DEVICE or STATUS_TIMEOUT, stored last. */
    _Atomic int fault;
    unsigned overdue_lane;
    char cause[MESSAGE_BYTES];
    struct inflight_lane lanes[LANES_MAX];
};

#endif
