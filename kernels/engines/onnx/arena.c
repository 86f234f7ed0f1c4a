#include "kernels/engines/onnx/arena.h"

#include "proto/bounds.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define ALIGNMENT 256U
#define CPU_GRANULE_BYTES (256 * KIB)
/* The heap's memory must be aligned here, and ONNX Runtime's CPU loops may read past a tensor. */
#define CPU_MARGIN_BYTES (2 * (uint64_t)ALIGNMENT)
/* Weights come in chunks of at least this part of those so far, so that rounding wastes little. */
#define WEIGHTS_GROWTH 8U

void arena_init(struct arena *arena, struct stream *stream)
{
    *arena = (struct arena){.lock = PTHREAD_MUTEX_INITIALIZER, .stream = stream};
}

static void remove_block(struct heap *heap, size_t index)
{
    heap->count--;
    memmove(&heap->blocks[index], &heap->blocks[index + 1],
            (heap->count - index) * sizeof *heap->blocks);
}

static bool continues_chunk(const struct heap *heap, size_t index)
{
    return index && index < heap->count &&
           heap->blocks[index].chunk == heap->blocks[index - 1].chunk;
}

static void release_chunk(struct arena *arena, const struct block *block)
{
    struct backend *backend = arena->stream->backend;
    struct error unused;

    /* This fails only in a lost context, whose memory ends with the process. */
    (void)backend->calls->release(backend, block->chunk, &unused);
    arena->held_bytes -= block->chunk_bytes;
    arena->release_count++;
}

void arena_clear(struct arena *arena)
{
    struct heap *heaps[] = {&arena->weights, &arena->work};

    for (size_t h = 0; h < 2; h++) {
        for (size_t i = 0; i < heaps[h]->count; i++)
            if (!continues_chunk(heaps[h], i))
                release_chunk(arena, &heaps[h]->blocks[i]);
        free(heaps[h]->blocks);
        *heaps[h] = (struct heap){0};
    }
}

/* Returns whether it gave anything back. */
static bool trim(struct arena *arena)
{
    struct heap *heaps[] = {&arena->weights, &arena->work};
    const uint64_t before = arena->held_bytes;
    struct error unused;

    /* Kernels may still be using a free block. The session's own next wait reports a failure. */
    if (arena->stream->is_capturing || arena->stream->calls->wait(arena->stream, 0, &unused))
        return false;
    for (size_t h = 0; h < 2; h++) {
        for (size_t i = heaps[h]->count; i-- > 0;) {
            if (heaps[h]->blocks[i].is_used || continues_chunk(heaps[h], i) ||
                continues_chunk(heaps[h], i + 1))
                continue;
            release_chunk(arena, &heaps[h]->blocks[i]);
            remove_block(heaps[h], i);
        }
    }
    return arena->held_bytes < before;
}

void arena_trim(struct arena *arena)
{
    pthread_mutex_lock(&arena->lock);
    (void)trim(arena);
    pthread_mutex_unlock(&arena->lock);
}

/* Adds a free block of at least `size` bytes at the heap's end. */
static enum status add_chunk(struct arena *arena, struct heap *heap, uint64_t size, uint64_t limit,
                             struct error *error)
{
    const bool is_cpu = arena->stream->backend->info.backend == BACKEND_CPU;
    const uint64_t margin = is_cpu ? CPU_MARGIN_BYTES : 0;
    const uint64_t bytes = round_up(size + margin, is_cpu ? CPU_GRANULE_BYTES : SLAB_GRANULE_BYTES);
    uint8_t *chunk = NULL;

    arena->is_at_limit |= arena->held_bytes + bytes > limit;
    if (arena->held_bytes + bytes > limit)
        return failure(error, STATUS_NO_MEMORY,
                       "the model needs at least %" PRIu64 " bytes of device memory, and there is "
                       "room for %" PRIu64,
                       arena->held_bytes + bytes, limit);
    if (arena->stream->calls->allocate(arena->stream, bytes, &chunk, error)) {
        arena->is_at_limit = false;
        return error_status(error);
    }
    arena->held_bytes += bytes;
    heap->blocks[heap->count++] = (struct block){
        .start = chunk + (round_up((uintptr_t)chunk, ALIGNMENT) - (uintptr_t)chunk),
        .size = bytes - margin,
        .chunk = chunk,
        .chunk_bytes = bytes,
    };
    return STATUS_OK;
}

static bool grow(struct arena *arena, struct heap *heap, uint64_t size, bool may_exceed)
{
    const uint64_t roomy = arena->is_loading ? arena->held_bytes / WEIGHTS_GROWTH : 0;
    const uint64_t limit = arena->allowed_bytes;
    struct error error;

    if ((roomy > size && !add_chunk(arena, heap, round_up(roomy, ALIGNMENT), limit, &error)) ||
        !add_chunk(arena, heap, size, limit, &error) ||
        (trim(arena) && !add_chunk(arena, heap, size, limit, &error)))
        return true;
    arena->refusal = error;
    return may_exceed && !add_chunk(arena, heap, size, UINT64_MAX, &error);
}

/* An allocation adds at most two blocks. */
static bool reserve_blocks(struct heap *heap)
{
    if (heap->count + 2 <= heap->capacity)
        return true;

    const size_t capacity = 2 * heap->capacity + 16;
    struct block *blocks = reallocarray(heap->blocks, capacity, sizeof *blocks);
    if (blocks)
        *heap = (struct heap){blocks, heap->count, capacity};
    return blocks;
}

static uint8_t *allocate(struct arena *arena, uint64_t size, bool may_exceed)
{
    struct heap *heap = arena->is_loading ? &arena->weights : &arena->work;
    size_t best = SIZE_MAX;

    if (!reserve_blocks(heap)) {
        (void)failure_memory(&arena->refusal);
        return NULL;
    }
    for (size_t i = 0; i < heap->count; i++)
        if (!heap->blocks[i].is_used && heap->blocks[i].size >= size &&
            (best == SIZE_MAX || heap->blocks[i].size < heap->blocks[best].size))
            best = i;
    if (best == SIZE_MAX && !grow(arena, heap, size, may_exceed))
        return NULL;

    struct block *block = &heap->blocks[min_u64(best, heap->count - 1)];
    if (block->size > size) {
        memmove(block + 1, block, (size_t)(heap->blocks + heap->count - block) * sizeof *block);
        heap->count++;
        block[1].start += size;
        block[1].size -= size;
    }
    block->size = size;
    block->is_used = true;
    return block->start;
}

uint8_t *arena_allocate(struct arena *arena, uint64_t size, bool may_exceed)
{
    /* No machine has this much, and sums of such sizes do not overflow. */
    const uint64_t bounded = min_u64(max_u64(size, 1), (uint64_t)1 << 60);

    pthread_mutex_lock(&arena->lock);

    uint8_t *memory = allocate(arena, round_up(bounded, ALIGNMENT), may_exceed);

    pthread_mutex_unlock(&arena->lock);
    return memory;
}

static void join_with_previous(struct heap *heap, size_t index)
{
    if (!continues_chunk(heap, index) || heap->blocks[index].is_used ||
        heap->blocks[index - 1].is_used)
        return;
    heap->blocks[index - 1].size += heap->blocks[index].size;
    remove_block(heap, index);
}

static bool free_block(struct heap *heap, const uint8_t *memory)
{
    for (size_t i = 0; i < heap->count; i++) {
        if (heap->blocks[i].start == memory) {
            heap->blocks[i].is_used = false;
            join_with_previous(heap, i + 1);
            join_with_previous(heap, i);
            return true;
        }
    }
    return false;
}

void arena_free(struct arena *arena, const uint8_t *memory)
{
    pthread_mutex_lock(&arena->lock);

    const bool is_ours =
        !memory || free_block(&arena->work, memory) || free_block(&arena->weights, memory);

    pthread_mutex_unlock(&arena->lock);
    assert(is_ours);
    (void)is_ours;
}

uint64_t arena_fingerprint(struct arena *arena)
{
    uint64_t sum = 0;

    pthread_mutex_lock(&arena->lock);
    for (size_t i = 0; i < arena->work.count; i++)
        if (arena->work.blocks[i].is_used)
            sum += (uintptr_t)arena->work.blocks[i].start * (arena->work.blocks[i].size + 1);
    pthread_mutex_unlock(&arena->lock);
    return sum;
}
