#include "client/lib/block_pool.h"

#include "proto/bounds.h"

#include <stdlib.h>

#define BLOCK_BYTES_MIN 128U
#define REGION_BYTES_MIN MIB

static unsigned size_class_of(uint64_t size)
{
    return 64U - (unsigned)__builtin_clzll(max_u64(size, BLOCK_BYTES_MIN) - 1);
}

static uint64_t block_bytes(uint64_t size)
{
    return UINT64_C(1) << size_class_of(size);
}

bool block_pool_has_room(const struct block_pool *pool, uint64_t size)
{
    return pool->idle[size_class_of(size)] ||
           block_bytes(size) <= pool->uncut.size - pool->cut_bytes;
}

uint64_t block_pool_region_bytes(uint64_t size)
{
    return max_u64(block_bytes(size), REGION_BYTES_MIN);
}

void block_pool_add_region(struct block_pool *pool, const struct region *region)
{
    pool->uncut = *region;
    pool->cut_bytes = 0;
}

struct block *block_pool_take(struct block_pool *pool, uint64_t size)
{
    const unsigned size_class = size_class_of(size);
    struct block *block = pool->idle[size_class];

    if (block) {
        pool->idle[size_class] = block->next_idle;
        return block;
    }
    block = malloc(sizeof *block);
    if (!block)
        return NULL;
    *block = (struct block){.memory = region_part_at(&pool->uncut, pool->cut_bytes),
                            .size_class = size_class,
                            .next_made = pool->made};
    pool->cut_bytes += block_bytes(size);
    pool->made = block;
    return block;
}

void block_pool_return(struct block_pool *pool, struct block *block)
{
    block->next_idle = pool->idle[block->size_class];
    pool->idle[block->size_class] = block;
}

void block_pool_clear(struct block_pool *pool)
{
    while (pool->made) {
        struct block *block = pool->made;

        pool->made = block->next_made;
        free(block);
    }
}
