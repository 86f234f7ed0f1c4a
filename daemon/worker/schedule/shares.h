/* Parties that compete for the device, in a heap with the one that has been served least on top.
 * One such heap orders the users, and each user has another for their connections. */
#ifndef DAEMON_WORKER_SCHEDULE_SHARES_H
#define DAEMON_WORKER_SCHEDULE_SHARES_H

#include "proto/util/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Both of these start as zeros. */
struct share {
    uint64_t served; /* nanoseconds of device time, each times a cost factor */
    uint64_t ticket; /* Of two that have been served equally, the earlier goes first. */
    uint32_t heap_index;
    bool is_in_heap;
};

struct shares {
    uint64_t clock; /* at least what any party had been served when its turn began */
    uint64_t most_served;
    uint64_t tickets;
    struct share **heap;
    uint32_t count;
    uint32_t capacity;
};

/* What a party that has had nothing waiting comes back with. All are in the unit of `served`. */
struct arrival {
    uint64_t cost;       /* of its first job */
    uint64_t debt_max;   /* how far ahead of the clock it stays, if nobody is waiting */
    uint64_t credit_max; /* how far behind the clock it may be */
};

/* Makes room for that many parties, so that no other call can fail. */
enum status shares_reserve(struct shares *shares, uint32_t count, struct error *error);
void shares_clear(struct shares *shares);

/* Sets where such a party stands. `is_alone` says that no other is waiting or has the turn. */
void shares_arrive(struct shares *shares, struct share *share, const struct arrival *arrival,
                   bool is_alone);

void shares_insert(struct shares *shares, struct share *share);
void shares_remove(struct shares *shares, struct share *share);

/* Removes the party whose turn it is. */
struct share *shares_pop(struct shares *shares);

/* Adds to what a party has been served, whether or not it is in the heap. */
void shares_add(struct shares *shares, struct share *share, int64_t amount);

#endif
