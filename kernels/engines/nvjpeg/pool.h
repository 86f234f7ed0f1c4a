/* The device memory or the pinned memory of one lane. It keeps the blocks that are given back,
 * because allocating is slow and pinning stalls every launch in the process. */
#ifndef KERNELS_ENGINES_NVJPEG_POOL_H
#define KERNELS_ENGINES_NVJPEG_POOL_H

#include "kernels/engines/nvjpeg/stream.h"

#define POOL_BLOCKS_MAX 256U

struct pool_block {
    uint8_t *bytes;
    uint64_t size;
    bool is_taken;
};

struct pool {
    struct backend *backend;
    const struct lane_stream *stream; /* of all the work that uses the blocks */
    bool is_pinned;
    bool has_refused; /* A request has failed since the owner cleared this. */
    uint64_t limit_bytes;
    uint64_t held_bytes;
    uint64_t outside_bytes; /* the part of `held_bytes` that is not in blocks */
    unsigned count;
    struct pool_block blocks[POOL_BLOCKS_MAX];
};

/* Returns NULL if the limit or the machine does not allow it. */
uint8_t *pool_take(struct pool *pool, uint64_t size);

/* Waits for the stream first, unless `bytes` is NULL. */
void pool_give_back(struct pool *pool, const void *bytes);

/* Counts memory that nvJPEG takes without its hooks, in place of what was counted before. Returns
 * whether the limit allows it. */
bool pool_count_outside(struct pool *pool, uint64_t size);

/* Releases the blocks that are not taken. */
void pool_trim(struct pool *pool);

/* The same as nvJPEG's allocator hooks. `pool` is their context. */
int pool_malloc_hook(void *pool, void **bytes, size_t size, struct CUstream_st *stream);
int pool_free_hook(void *pool, void *bytes, size_t size, struct CUstream_st *stream);

#endif
