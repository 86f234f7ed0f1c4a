/* The count of device memory that the planner and the arenas share. Other code uses memory.h. */
#ifndef DAEMON_WORKER_MEMORY_BUDGET_H
#define DAEMON_WORKER_MEMORY_BUDGET_H

#include "daemon/worker/memory/memory.h"

/* The driver rounds every allocation up to this size. */
#define GRANULE_BYTES SLAB_GRANULE_BYTES

static inline uint64_t at_least_zero(uint64_t from, uint64_t taken)
{
    return from - min_u64(from, taken);
}

static inline uint64_t budget_engine_bytes(const struct memory *memory)
{
    return memory->held_by[ROLE_DECODER] + memory->held_by[ROLE_MODEL] + memory->video_bytes;
}

static inline uint64_t budget_held(const struct memory *memory)
{
    return memory->arena_bytes + memory->slab_bytes + budget_engine_bytes(memory);
}

/* The budget, less what will still be held when the running batches have ended. */
static inline uint64_t budget_for_batches(const struct memory *memory)
{
    return at_least_zero(memory_budget(memory),
                         memory->slab_bytes + memory->long_bytes + budget_engine_bytes(memory));
}

static inline uint64_t budget_busy_bytes(const struct memory *memory)
{
    uint64_t bytes = memory->lent_bytes;

    for (unsigned lane = 0; lane < LANES_MAX; lane++)
        bytes += memory->arenas[lane].busy ? memory->arenas[lane].bytes : 0;
    return bytes;
}

/* What a new batch could have now, if the idle arenas were freed; and what it could without that.
 */
static inline uint64_t budget_room(const struct memory *memory)
{
    return at_least_zero(budget_for_batches(memory), budget_busy_bytes(memory));
}

static inline uint64_t budget_unused(const struct memory *memory)
{
    return at_least_zero(memory_budget(memory), budget_held(memory) + memory->lent_bytes);
}

void budget_publish(struct memory *memory);

void budget_free_arena(struct memory *memory, struct arena *arena);

/* Frees idle arenas until `wanted` more bytes fit the budget, or none is left. */
void budget_free_idle_arenas(struct memory *memory, uint64_t wanted);

void budget_note_failure(struct memory *memory, const struct error *error, uint64_t now_ns);

/* The device has shown that it has less than it said. The budget falls to what is held plus half of
 * what failed. It stays at least `least`, which the failed job needs in all, so that other slabs
 * make way for that job. */
void budget_lower(struct memory *memory, uint64_t failed_bytes, uint64_t least, uint64_t now_ns);

#endif
