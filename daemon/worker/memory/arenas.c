/* The scratch memory of lanes, and of long and staged items. memory.h declares these calls. */
#include "daemon/worker/memory/budget.h"

/* A block has this many bytes, or this fraction of the budget if that is less. An item that needs
 * more than the last fraction of a block gets an arena of its own. */
#define BLOCK_BYTES (32 * MIB)
#define BLOCK_FRACTION 16U
#define BLOCK_ITEM_FRACTION 4U

/* An even share lets every heavy lane have a batch, so that copies overlap kernels. */
static uint64_t lane_share(const struct memory *memory)
{
    const uint64_t share = budget_for_batches(memory) / memory->backend->tuning.heavy_lanes;

    return share < GRANULE_BYTES ? share : share / GRANULE_BYTES * GRANULE_BYTES;
}

uint64_t memory_batch_room(const struct memory *memory, uint64_t least)
{
    return max_u64(least, min_u64(budget_room(memory), lane_share(memory)));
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

/* Returns a spare arena that suits that size, or else an empty one. Long items empty the largest,
 * so that their spares do not pile up. Staged items come in mixed sizes, so they keep a stock. */
static struct arena *find_spare(struct memory *memory, uint64_t bytes, bool keeps_stock)
{
    struct arena *largest = &memory->arenas[LANES_MAX];
    struct arena *empty = NULL;

    for (struct arena *arena = largest; arena < memory->arenas + ARENAS_MAX; arena++) {
        if (arena->bytes >= bytes && arena->bytes / 2 <= bytes)
            return arena;
        largest = arena->bytes > largest->bytes ? arena : largest;
        empty = arena->base ? empty : arena;
    }
    if (keeps_stock && empty)
        return empty;
    budget_free_arena(memory, largest);
    return largest;
}

static bool take_spare(struct memory *memory, uint64_t bytes, bool keeps_stock, struct arena *taken,
                       uint64_t now_ns)
{
    struct arena *spare = find_spare(memory, bytes, keeps_stock);

    if (!spare->base && !allocate_arena(memory, spare, bytes, now_ns))
        return false;
    *taken = *spare;
    *spare = (struct arena){0};
    memory->long_bytes += taken->bytes;
    return true;
}

static void put_spare(struct memory *memory, const struct arena *arena)
{
    struct arena *spare = &memory->arenas[LANES_MAX];

    memory->long_bytes -= arena->bytes;
    while (spare->base && spare + 1 < memory->arenas + ARENAS_MAX)
        spare++;
    budget_free_arena(memory, spare);
    *spare = *arena;
}

/* Returns a block with room for that much, or NULL. Items end in about the order that they start,
 * so a block is filled once from its start, and is used again when its last item has ended. */
static struct block *find_block(struct memory *memory, uint64_t bytes, uint64_t now_ns)
{
    const uint64_t block_bytes = min_u64(BLOCK_BYTES, memory_budget(memory) / BLOCK_FRACTION /
                                                          GRANULE_BYTES * GRANULE_BYTES);
    struct block *block = memory->newest_block;

    if (bytes > block_bytes / BLOCK_ITEM_FRACTION)
        return NULL;
    if (block && block->users && block->used + bytes <= block->arena.bytes)
        return block;
    for (block = memory->blocks; block->users;)
        if (++block == memory->blocks + BLOCKS_MAX)
            return NULL;
    if (block_bytes > budget_room(memory) ||
        !take_spare(memory, block_bytes, true, &block->arena, now_ns))
        return NULL;
    block->used = 0;
    return memory->newest_block = block;
}

bool memory_hold(struct memory *memory, struct account *account, const struct memory_demand *demand,
                 uint32_t items, struct holding *scratch, uint64_t now_ns)
{
    const uint64_t bytes = items * demand->scratch_bytes;
    struct block *block = demand->is_staged ? find_block(memory, bytes, now_ns) : NULL;

    *scratch = (struct holding){.block = block, .items = items};
    if (block) {
        scratch->arena = (struct arena){.base = block->arena.base + block->used, .bytes = bytes};
        block->used += bytes;
        block->users++;
    } else if (bytes && !take_spare(memory, bytes, demand->is_staged, &scratch->arena, now_ns)) {
        budget_lower(memory, bytes, memory_needed(demand), now_ns);
        return false;
    }
    account->bytes += bytes;
    account->long_items++;
    for (unsigned i = 0; i < demand->ref_count; i++)
        demand->refs[i].region->slab.kept += demand->refs[i].region->is_slab;
    return true;
}

void memory_let_go(struct memory *memory, struct account *account,
                   const struct memory_demand *demand, const struct holding *scratch)
{
    for (unsigned i = 0; i < demand->ref_count; i++)
        demand->refs[i].region->slab.kept -= demand->refs[i].region->is_slab;
    account->long_items--;
    account->bytes -= scratch->items * demand->scratch_bytes;
    if (!scratch->block)
        put_spare(memory, &scratch->arena);
    else if (--scratch->block->users == 0)
        put_spare(memory, &scratch->block->arena);
}
