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

struct world_options {
    struct memory_limits limits;
    uint32_t uids[WORLD_CLIENTS];
    uint64_t slice_ns; /* With 0, no item is long. */
    bool lanes_compete;
    const struct engine_kind *const *engines; /* A test that decodes gives its own. */
};

struct true_time {
    uint64_t steps_ns;
    uint64_t copies_ns;
    uint64_t end_ns;
};

extern struct world {
    struct scheduler scheduler;
    struct intake intake;
    struct blocking_thread blocking;
    struct backend backend;
    struct counters counters;
    uint64_t allocated;   /* on the device, beyond what the start took */
    uint64_t taken;       /* by other processes */
    uint64_t unreported;  /* reported free, and not to be had */
    uint64_t allocations; /* that succeeded */
    uint64_t host_calls;
    uint64_t turn_ns;       /* a millisecond at first */
    uint32_t deadline_ms;   /* of the jobs that are submitted, as in the ring */
    uint32_t time_limit_ms; /* likewise */
    uint32_t best_op_count; /* what the backend answers, or 0 for no limit */
    /* If a client's `stack` is not 0, each job that it submits is a stack of that many items. */
    uint32_t stack[WORLD_CLIENTS];
    double slowness[WORLD_CLIENTS]; /* how many times the first estimates its work really takes */
    uint64_t device_ns[WORLD_CLIENTS];      /* that its work has really taken */
    struct true_time true_times[LANES_MAX]; /* of each lane's batch */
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
    WORK_STATS,   /* `size` bytes, which can go in pieces */
    WORK_WHOLE,   /* scratch of `size`, a multiple of 1024, in one piece */
    WORK_BLUR,    /* the same, with a costly step */
    WORK_FLIP,    /* the same, with a parameter that changes after every two items of a stack */
    WORK_SUMMARY, /* as WORK_STATS, with a slower step */
    WORK_DECODE,  /* a file whose picture is `size` pixels, a multiple of 1024 */
    WORK_OWN,     /* From here on, `size` bytes for the pipelines that a test has opened itself. */
};

/* With the first, client i belongs to user i / 2. */
void world_start(struct memory_limits limits);
void world_start_with(struct world_options options);

/* A cmocka teardown. Runs until every job has finished, and checks that nothing is left. */
int world_stop(void **state);

/* Gives the client a pipeline for that work, which is WORK_OWN or later. */
struct open_pipeline *world_open(unsigned client, unsigned work, const char *text);
void world_close(unsigned client, unsigned work);

/* `size` is that of one item. `buffer` is where the input is, or 0 for a region. */
void world_submit(unsigned client, unsigned count, enum work work, uint64_t size, uint64_t buffer);
void world_cancel(unsigned client, uint32_t slot);
uint64_t world_add_buffer(unsigned client, uint64_t size);

/* A turn passes. Lanes whose bits are set finish, and with the top bit a move does,
 * and the opening of an engine. */
void world_turn(uint32_t finishing);

/* Time passes until the next batch is done, by the time that its work really takes. Lanes that
 * compete run their batches one after another. */
void world_advance(void);

struct ring *world_ring(unsigned client);
uint64_t world_completed(unsigned client);

#define world_count(name) counter_get(&world.counters.name)

#endif
