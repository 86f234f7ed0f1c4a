/* What kernels read. An op describes one step on one item, and a launch runs a table of ops.
 *
 * Work is cut into tiles of equal size, numbered through the whole table, so that a large item
 * spreads over the GPU and a small one takes little of it. This header compiles as C and as CUDA.
 */
#ifndef KERNELS_BACKEND_OP_H
#define KERNELS_BACKEND_OP_H

#include <stddef.h>
#include <stdint.h>

/* Arithmetic that both backends compile. */
#ifdef __CUDACC__
#define SHARED_CODE static inline __host__ __device__
#else
#define SHARED_CODE static inline
#endif

/* Most image steps cut each row into spans of this many pixels, and a tile has this many spans. */
#define SPAN_PIXELS 512U
#define TILE_SPANS 64U
/* A step that reads or writes a float for each sample has shorter spans. */
#define SHORT_SPAN_PIXELS 128U

/* A step that makes a record writes a partial one, which the host merges and finishes. */
#define PARTIAL_WORDS_MAX 1808U

/* The first member of every op. */
struct op_header {
    uint64_t first_tile;
};

struct cuda_code;

/* How each backend runs one kind of op. A backend knows nothing else about steps. */
struct op_code {
    size_t op_size; /* a multiple of 8 */
    void (*run_on_cpu)(const void *op);
    const struct cuda_code *cuda;
};

struct launch {
    const struct op_code *code;
    /* The batch has nothing else in it. If the launch is also flat, its table and its records are
     * in pinned host memory. */
    int is_alone;
    void *ops; /* a device address; unless the launch is flat, of writable device memory */
    uint64_t op_count;
    uint64_t tile_count;
};

/* A launch is flat if each op is one tile. Then there is nothing to search, so the table can stay
 * in host memory. */
static inline int launch_is_flat(const struct launch *launch)
{
    return launch->tile_count == launch->op_count;
}

/* The first member of an op that reads a run of bytes and writes a partial record. */
struct reduce_op {
    struct op_header header;
    const uint8_t *in;
    uint64_t size;
    uint64_t *partial;
};

/* An empty item has one tile. */
SHARED_CODE uint64_t count_tiles(uint64_t size, uint64_t tile_size)
{
    return size ? (size - 1) / tile_size + 1 : 1;
}

/* The first member of an op that computes each pixel of its output separately. */
struct pixel_op {
    struct op_header header;
    const uint8_t *in;
    uint8_t *out;
    uint64_t in_pitch;
    uint64_t out_pitch;
    uint32_t width; /* of the output */
    uint32_t height;
    uint32_t top; /* The op makes only the rows from `top` to before `bottom`. */
    uint32_t bottom;
};

SHARED_CODE uint64_t pixel_op_count(const struct pixel_op *op)
{
    return (uint64_t)op->width * (op->bottom - op->top);
}

SHARED_CODE uint64_t pixel_op_span_tiles(const struct pixel_op *op, uint32_t span_pixels)
{
    return count_tiles(count_tiles(op->width, span_pixels) * (op->bottom - op->top), TILE_SPANS);
}

/* For a step that treats every channel alike, and so takes a row as a run of samples. */
SHARED_CODE uint8_t sample_in(const struct pixel_op *op, uint32_t x, uint32_t y)
{
    return op->in[y * op->in_pitch + x];
}

SHARED_CODE uint8_t *sample_out(const struct pixel_op *op, uint32_t x, uint32_t y)
{
    return op->out + y * op->out_pitch + x;
}

SHARED_CODE uint8_t sample_distance(uint8_t a, uint8_t b)
{
    return (uint8_t)(a > b ? a - b : b - a);
}

#endif
