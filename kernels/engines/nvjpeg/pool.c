#include "kernels/engines/nvjpeg/pool.h"

#include "proto/bounds.h"

static struct pool_block *best_fit(struct pool *pool, uint64_t size)
{
    struct pool_block *best = NULL;

    for (struct pool_block *block = pool->blocks; block < pool->blocks + pool->count; block++)
        if (!block->is_taken && block->size >= size && (!best || block->size < best->size))
            best = block;
    return best;
}

static bool has_room(const struct pool *pool, uint64_t size)
{
    return pool->count < POOL_BLOCKS_MAX && pool->held_bytes + size <= pool->limit_bytes;
}

/* Pinned blocks are never released while the lane is open, since that waits for all kernels. Their
 * sizes are powers of two, so that a buffer that grows leaves few of them behind. Device blocks are
 * whole granules, which the backend releases without such a wait. */
static struct pool_block *add_block(struct pool *pool, uint64_t wanted)
{
    uint64_t size = pool->is_pinned ? 64 * KIB : round_up(wanted, SLAB_GRANULE_BYTES);
    uint8_t *bytes = NULL;
    struct error unused;

    while (size < wanted)
        size *= 2;
    if (!pool->is_pinned && !has_room(pool, size))
        pool_trim(pool);
    if (!has_room(pool, size))
        return NULL;
    if (pool->is_pinned)
        bytes = pinned_allocate(pool->backend, size);
    else if (pool->backend->calls->allocate(pool->backend, size, &bytes, &unused))
        return NULL;
    if (!bytes)
        return NULL;
    pool->held_bytes += size;
    pool->blocks[pool->count] = (struct pool_block){.bytes = bytes, .size = size};
    return &pool->blocks[pool->count++];
}

uint8_t *pool_take(struct pool *pool, uint64_t size)
{
    struct pool_block *block = best_fit(pool, size);

    if (!block && size <= pool->limit_bytes)
        block = add_block(pool, max_u64(size, 1));
    if (!block) {
        pool->has_refused = true;
        return NULL;
    }
    block->is_taken = true;
    return block->bytes;
}

void pool_give_back(struct pool *pool, const void *bytes)
{
    struct error unused;

    if (!bytes)
        return;
    /* A lost context is reported by the lane's own wait. */
    (void)stream_wait(pool->stream, &unused);
    for (unsigned i = 0; i < pool->count; i++)
        if (pool->blocks[i].bytes == bytes)
            pool->blocks[i].is_taken = false;
}

void pool_trim(struct pool *pool)
{
    struct error unused;

    for (unsigned i = pool->count; i-- > 0;) {
        struct pool_block *block = &pool->blocks[i];

        if (block->is_taken)
            continue;
        if (pool->is_pinned)
            pinned_release(pool->backend, block->bytes, block->size);
        else if (pool->backend->calls->release(pool->backend, block->bytes, &unused))
            continue;
        pool->held_bytes -= block->size;
        *block = pool->blocks[--pool->count];
    }
}

bool pool_count_outside(struct pool *pool, uint64_t size)
{
    const uint64_t more = size - min_u64(size, pool->outside_bytes);

    if (more && !has_room(pool, more))
        pool_trim(pool);
    if (more && !has_room(pool, more)) {
        pool->has_refused = true;
        return false;
    }
    pool->held_bytes += size - pool->outside_bytes;
    pool->outside_bytes = size;
    return true;
}

int pool_malloc_hook(void *pool, void **bytes, size_t size, struct CUstream_st *stream)
{
    (void)stream;
    *bytes = pool_take(pool, size);
    return *bytes == NULL;
}

int pool_free_hook(void *pool, void *bytes, size_t size, struct CUstream_st *stream)
{
    (void)size, (void)stream;
    pool_give_back(pool, bytes);
    return 0;
}
