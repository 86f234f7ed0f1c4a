/* The scratch memory of lanes and of long items. memory.h declares these calls. */
#include "daemon/worker/memory/budget.h"

/* An even share lets every heavy lane have a batch, so that copies overlap kernels. */
static uint64_t lane_share(const struct memory *memory)
{
    const uint64_t share = budget_for_batches(memory) / memory->backend->tuning.heavy_lanes;

    return share < GRANULE_BYTES ? share : share / GRANULE_BYTES * GRANULE_BYTES;
}

uint64_t memory_batch_room(const struct memory *memory, uint64_t least)
{
    const uint64_t room = at_least_zero(budget_for_batches(memory), budget_busy_bytes(memory));

    return max_u64(least, min_u64(room, lane_share(memory)));
}

static bool allocate_arena(struct memory *memory, struct arena *arena, uint64_t bytes,
                           uint64_t now_ns)
{
    struct error error;

    budget_free_idle_arenas(memory, bytes);
    assert(budget_held(memory) + bytes <= memory_budget(memory));
    if (memory->backend->calls->allocate(memory->backend, bytes, &arena->base, &error)) {
        arena->base = NULL;
        budget_note_failure(memory, &error, now_ns);
        return false;
    }
    arena->bytes = bytes;
    memory->arena_bytes += bytes;
    memory->retry_ns = 0;
    budget_publish(memory);
    return true;
}

bool memory_take_arena(struct memory *memory, unsigned lane, uint64_t bytes, uint64_t least,
                       uint64_t now_ns)
{
    struct arena *arena = &memory->arenas[lane];
    uint64_t ample = GRANULE_BYTES;

    if (bytes > arena->bytes) {
        /* Mapping device memory holds up every job, so arenas grow seldom, by doubling. */
        while (ample < bytes)
            ample *= 2;
        ample = min_u64(ample, memory_batch_room(memory, bytes));
        budget_free_arena(memory, arena);
        if (!allocate_arena(memory, arena, ample, now_ns)) {
            memory_trim(memory);
            if (!allocate_arena(memory, arena, bytes, now_ns)) {
                budget_lower(memory, bytes, least, now_ns);
                return false;
            }
        }
    }
    arena->busy = bytes > 0;
    return true;
}

/* Returns a spare arena that suits that size. If none does, it empties the largest and returns
 * that, so that spares do not pile up. */
static struct arena *find_spare(struct memory *memory, uint64_t bytes)
{
    struct arena *largest = &memory->arenas[LANES_MAX];

    for (struct arena *arena = largest; arena < memory->arenas + ARENAS_MAX; arena++) {
        if (arena->bytes >= bytes && arena->bytes / 2 <= bytes)
            return arena;
        largest = arena->bytes > largest->bytes ? arena : largest;
    }
    budget_free_arena(memory, largest);
    return largest;
}

bool memory_hold(struct memory *memory, struct account *account, const struct memory_demand *demand,
                 struct arena *scratch, uint64_t now_ns)
{
    const uint64_t bytes = demand->scratch_bytes;

    *scratch = (struct arena){0};
    if (bytes) {
        struct arena *spare = find_spare(memory, bytes);

        if (!spare->base && !allocate_arena(memory, spare, bytes, now_ns)) {
            budget_lower(memory, bytes, memory_needed(demand), now_ns);
            return false;
        }
        *scratch = *spare;
        *spare = (struct arena){0};
    }
    memory->long_bytes += scratch->bytes;
    account->bytes += bytes;
    account->long_items++;
    for (unsigned i = 0; i < demand->ref_count; i++)
        demand->refs[i].region->slab.kept += demand->refs[i].region->is_slab;
    return true;
}

void memory_let_go(struct memory *memory, struct account *account,
                   const struct memory_demand *demand, const struct arena *scratch)
{
    struct arena *spare = &memory->arenas[LANES_MAX];

    for (unsigned i = 0; i < demand->ref_count; i++)
        demand->refs[i].region->slab.kept -= demand->refs[i].region->is_slab;
    account->long_items--;
    account->bytes -= demand->scratch_bytes;
    memory->long_bytes -= scratch->bytes;
    while (spare->base && spare + 1 < memory->arenas + ARENAS_MAX)
        spare++;
    budget_free_arena(memory, spare);
    *spare = *scratch;
}
