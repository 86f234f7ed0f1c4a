/* The worker's scheduling on a pretend device, with no threads and no clock: the test says when
 * lanes and moves finish, and how much memory other processes take. */
#ifndef TESTS_SUPPORT_WORLD_H
#define TESTS_SUPPORT_WORLD_H

#include "daemon/worker/intake/client.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#define WORLD_CLIENTS 4U
#define WORLD_TOTAL_BYTES (1024 * MIB)
#define WORLD_BLOCK_WORDS 32U

/* Client i belongs to user i / 2. */
extern struct world {
    struct scheduler scheduler;
    struct intake intake;
    struct blocking_thread blocking;
    struct backend backend;
    struct counters counters;
    uint64_t allocated;     /* on the device, beyond what the start took */
    uint64_t taken;         /* by other processes */
    uint64_t unreported;    /* reported free, and not to be had */
    uint64_t allocations;   /* that succeeded */
    uint64_t turn_ns;       /* a millisecond at first */
    uint32_t deadline_ms;   /* of the jobs that are submitted, as in the ring */
    uint32_t best_op_count; /* what the backend answers, or 0 for no limit */
    /* If a client's `stack` is not 0, each job that it submits is a stack of that many items. */
    uint32_t stack[WORLD_CLIENTS];
    bool launch_fails;
    bool done[LANES_MAX];
    struct region region;        /* Nothing runs, so its bytes are never touched. */
    struct region record_region; /* All stacks write their records here. */
    /* Each slot has room for an extension block in this region. */
    struct region block_region;
    uint64_t blocks[WORLD_CLIENTS][RING_SLOTS][WORLD_BLOCK_WORDS];
    uint64_t items_launched[WORLD_CLIENTS]; /* An item in pieces counts with its last piece. */
    struct client *clients[WORLD_CLIENTS];
    uint64_t submitted[WORLD_CLIENTS];
    int doorbells[WORLD_CLIENTS];
    uint64_t serial;
} world;

/* What a job asks of memory. */
enum work {
    WORK_STATS, /* `size` bytes, which can go in pieces */
    WORK_WHOLE, /* scratch of `size`, a multiple of 1024, in one piece */
    WORK_BLUR,  /* the same, with a costly step */
    WORK_FLIP,  /* the same, with a parameter that changes after every two items of a stack */
};

void world_start(struct memory_limits limits);

/* A cmocka teardown. Runs until every job has finished, and checks that nothing is left. */
int world_stop(void **state);

/* `size` is that of one item. `buffer` is where the input is, or 0 for a region. */
void world_submit(unsigned client, unsigned count, enum work work, uint64_t size, uint64_t buffer);
void world_cancel(unsigned client, uint32_t slot);
uint64_t world_add_buffer(unsigned client, uint64_t size);

/* A turn passes. Lanes whose bits are set finish, and with the top bit a move does. */
void world_turn(uint32_t finishing);

struct ring *world_ring(unsigned client);
uint64_t world_completed(unsigned client);

#define world_count(name) counter_get(&world.counters.name)

#endif
