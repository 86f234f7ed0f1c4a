/* A session's memory. It takes chunks from the backend, within an allowance, and keeps them for
 * later runs. A block can be used again as soon as it is freed, because all of a session's work is
 * in one stream. Any thread may allocate and free. */
#ifndef KERNELS_ENGINES_ONNX_ARENA_H
#define KERNELS_ENGINES_ONNX_ARENA_H

#include "kernels/engines/onnx/stream.h"

#include <pthread.h>

struct block {
    uint8_t *start;
    uint64_t size;
    uint8_t *chunk; /* as the backend gave it */
    uint64_t chunk_bytes;
    bool is_used;
};

/* The blocks of each chunk are together, in order, and no two free ones touch. */
struct heap {
    struct block *blocks;
    size_t count;
    size_t capacity;
};

struct arena {
    pthread_mutex_t lock;
    struct stream *stream;
    /* Weights have their own chunks, so that they never keep a run's chunk from going back. */
    struct heap weights;
    struct heap work;
    bool is_loading;
    uint64_t allowed_bytes;
    uint64_t held_bytes;
    uint64_t release_count; /* of chunks */
    bool is_at_limit;       /* The allowance was the cause of the refusal. */
    struct error refusal;   /* The status is STATUS_OK unless an allocation has failed. */
};

void arena_init(struct arena *arena, struct stream *stream);

/* Gives back every chunk. */
void arena_clear(struct arena *arena);

/* Returns NULL, and sets `refusal`, if there is no room. With `may_exceed`, it sets `refusal` but
 * still gives memory beyond the allowance. */
uint8_t *arena_allocate(struct arena *arena, uint64_t size, bool may_exceed);
void arena_free(struct arena *arena, const uint8_t *memory);

/* Waits for the stream, and gives back the chunks that are not in use. */
void arena_trim(struct arena *arena);

/* Returns a number that changes when a run keeps a block, or frees one that an earlier run kept. */
uint64_t arena_fingerprint(struct arena *arena);

#endif
