/* Memory for the extension blocks and layouts of submitted jobs. A job holds its block until it is
 * reaped, because a new worker reads the block again.
 *
 * Blocks have sizes that are powers of two, and are cut from a few regions. A block that is
 * returned waits for the next job of its size, so a steady stream of jobs allocates nothing. The
 * pool shrinks only when the connection closes.
 *
 * The caller of each function holds the connection's lock. */
#ifndef CLIENT_LIB_BLOCK_POOL_H
#define CLIENT_LIB_BLOCK_POOL_H

#include "client/lib/region_table.h"
#include "cubatch.h"

/* The limits on an extension keep a block far below the largest class. */
#define BLOCK_SIZE_CLASSES 32U

struct block {
    struct region_part memory;
    unsigned size_class; /* the log2 of its size */
    struct block *next_idle;
    struct block *next_made;
    /* When the job succeeds, this many layouts are copied from the block's start to `layouts`. */
    uint32_t layout_count;
    struct cubatch_layout *layouts;
};

/* All zeros is an empty pool. */
struct block_pool {
    struct block *idle[BLOCK_SIZE_CLASSES];
    struct block *made;
    struct region uncut; /* New blocks come from this region, which may have none yet. */
    uint64_t cut_bytes;
};

/* Returns whether the pool can give a block of `size` bytes without a new region. */
bool block_pool_has_room(const struct block_pool *pool, uint64_t size);

/* Returns the size of the region to add when the pool has no room for such a block. */
uint64_t block_pool_region_bytes(uint64_t size);
void block_pool_add_region(struct block_pool *pool, const struct region *region);

/* The pool must have room. Returns NULL if memory runs out. */
struct block *block_pool_take(struct block_pool *pool, uint64_t size);
void block_pool_return(struct block_pool *pool, struct block *block);

/* Frees the pool of a connection that is closing. regions_clear unmaps its regions. */
void block_pool_clear(struct block_pool *pool);

#endif
