/* The memory planner: what may be on the device, and what must make way. docs/memory.md has the
 * rules. It is given the time, and does no I/O but through the backend and the helper. */
#ifndef DAEMON_WORKER_MEMORY_MEMORY_H
#define DAEMON_WORKER_MEMORY_MEMORY_H

#include "daemon/ipc/counters.h"
#include "daemon/worker/run/job.h"

/* One user's share, over all their connections. */
struct account {
    struct list link;
    uint32_t uid;
    uint32_t clients;
    uint64_t bytes;          /* slabs on the device, and the scratch of jobs in batches */
    const struct job *first; /* waits for the quota, and the user's other jobs wait for it */
};

static inline void account_stop_waiting(struct account *account, const struct job *job)
{
    if (account->first == job)
        account->first = NULL;
}

/* A lane's scratch, kept from batch to batch. */
struct arena {
    uint8_t *base;
    uint64_t bytes;
    bool busy;
};

struct memory {
    struct backend *backend;
    struct counters *counters;
    struct blocking_thread *blocking;
    struct memory_limits limits;
    uint64_t ceiling;  /* the most that the budget can ever be */
    uint64_t measured; /* the most that it can be, by the last look at the device */
    uint64_t trusted;  /* less than that for a while after a failed allocation */
    uint64_t measured_ns;
    uint64_t retry_ns; /* nothing is allocated before this */
    uint64_t arena_bytes;
    uint64_t slab_bytes; /* on the device, or on their way to it */
    unsigned moves;      /* that the helper has */
    struct list slabs;   /* those same slabs, least recently used first */
    struct list accounts;
    struct arena arenas[LANES_MAX];
    char last_failure[MESSAGE_BYTES];
};

enum verdict {
    VERDICT_READY,
    VERDICT_SOON,  /* once what is running or moving has finished: nothing should overtake it */
    VERDICT_STUCK, /* until something changes that the worker cannot bring about: others may go */
};

enum status memory_start(struct memory *memory, struct backend *backend, struct counters *counters,
                         struct blocking_thread *blocking, const struct memory_limits *limits,
                         struct error *error);

static inline uint64_t memory_budget(const struct memory *memory)
{
    return min_u64(memory->measured, memory->trusted);
}

/* Looks at the device's free memory, if the last look is old or `now` is wanted regardless. */
void memory_refresh(struct memory *memory, uint64_t now_ns, bool regardless);

/* Frees the idle arenas. */
void memory_trim(struct memory *memory);

/* NULL if there is no memory for it. */
struct account *memory_open_account(struct memory *memory, uint32_t uid);
void memory_close_account(struct account *account);

/* Refuses, with both figures, what can never be on the device at once. */
enum status memory_check_size(const struct memory *memory, const char *what, uint64_t bytes,
                              struct error *error);

/* The job's least scratch and its slabs. */
uint64_t memory_needed(const struct job *job);

/* Brings the job's slabs to the device and makes room for its least scratch, a step at a time. */
enum verdict memory_prepare(struct memory *memory, struct account *account, const struct job *job,
                            uint64_t now_ns);

/* The scratch that a batch may have now: a lane's share, or `least` if that is more. */
uint64_t memory_batch_room(const struct memory *memory, uint64_t least);

/* Whether the job's slabs are on the device, and the scratch that its user may still take. */
bool memory_has_slabs(const struct job *job);
uint64_t memory_quota_left(const struct memory *memory, const struct account *account);

/* For a job that joins a batch, and that leaves it. */
void memory_claim(struct memory *memory, struct account *account, const struct job *job);
void memory_unclaim(struct account *account, const struct job *job);

/* Makes the lane's arena at least `bytes`, which memory_batch_room allowed, and marks it busy.
 * If that fails, lowers the budget so that the next try is another: a smaller batch if `least` is
 * 0, and otherwise room for that much. */
bool memory_take_arena(struct memory *memory, unsigned lane, uint64_t bytes, uint64_t least,
                       uint64_t now_ns);

/* For a slab that an earlier worker left on the device, one back from the helper, and one gone. */
void memory_adopt_slab(struct memory *memory, struct region *slab);
void memory_slab_moved(struct memory *memory, struct region *slab, uint64_t now_ns);
void memory_slab_dropped(struct memory *memory, struct region *slab);

#endif
