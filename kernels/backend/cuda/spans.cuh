/* For steps that go along the rows of a picture. A warp takes a span, which is a part of one row,
 * and each of its threads takes a few neighbouring pixels of that. Memory is read and written in
 * whole words, whatever the picture's alignment, and never outside the picture. */
#ifndef KERNELS_BACKEND_CUDA_SPANS_CUH
#define KERNELS_BACKEND_CUDA_SPANS_CUH

#include "kernels/backend/cuda/tiles.cuh"

#include <type_traits>

constexpr unsigned WARP_SPANS = TILE_SPANS / BLOCK_WARPS;
/* A warp reads this many spans before it writes any, or half as many if they are of colours. */
constexpr unsigned SPANS_AHEAD = 4;
/* A thread has this many pixels of a span, and of a short one. */
constexpr unsigned THREAD_PIXELS = SPAN_PIXELS / WARP_THREADS;
constexpr unsigned SHORT_THREAD_PIXELS = SHORT_SPAN_PIXELS / WARP_THREADS;

/* Neighbouring bytes in registers. Every index must be a constant once loops are unrolled. */
template <unsigned count> struct Bytes {
    static_assert(count % 4 == 0, "whole words");
    static constexpr unsigned WORDS = count / 4;
    /* The widest access that divides them. */
    using Vector = std::conditional_t<count % 16 == 0, uint4,
                                      std::conditional_t<count % 8 == 0, uint2, uint32_t>>;
    static constexpr unsigned VECTORS = count / sizeof(Vector);

    union {
        uint32_t words[WORDS];
        Vector vectors[VECTORS];
    };

    __device__ uint32_t operator[](unsigned index) const
    {
        return __byte_perm(words[index / 4], 0, 0x4440 + index % 4);
    }

    /* Sets a field of that many bytes. Fields must be set in order, and `bits` must fit. */
    template <unsigned size = 1> __device__ void set(unsigned index, uint32_t bits)
    {
        const unsigned at = index * size;

        words[at / 4] = (at % 4 ? words[at / 4] : 0) + (bits << at % 4 * 8);
    }
};

static inline __device__ unsigned misalignment(const void *address, unsigned unit)
{
    return static_cast<unsigned>(reinterpret_cast<uintptr_t>(address) % unit);
}

/* Bytes as they were loaded, in aligned words. Shifting them into place would wait for the loads,
 * so that is left until they are used. */
template <unsigned count> struct Loaded {
    Bytes<count> aligned;
    uint32_t last_word;
    uint32_t shift;

    __device__ operator Bytes<count>() const
    {
        constexpr unsigned WORDS = Bytes<count>::WORDS;
        Bytes<count> bytes;

#pragma unroll
        for (unsigned i = 0; i < WORDS; i++)
            bytes.words[i] = __funnelshift_r(
                aligned.words[i], i + 1 < WORDS ? aligned.words[i + 1] : last_word, shift);
        return bytes;
    }
};

/* One plane of a picture. */
struct Plane {
    const uint8_t *start;
    uint64_t pitch;
    uint32_t row_bytes;
    uint32_t rows;

    __device__ bool has(const uint8_t *first, unsigned count) const
    {
        return first >= start && first + count <= start + (rows - 1) * pitch + row_bytes;
    }

    /* Reads from `at` on in row y. Bytes outside that row come out with any value. */
    template <unsigned count> __device__ Loaded<count> load(int32_t at, uint32_t y) const
    {
        using Vector = typename Bytes<count>::Vector;
        const uint8_t *from = start + y * pitch + at;
        const int32_t left = static_cast<int32_t>(row_bytes) - at;
        const unsigned skipped = misalignment(from, 4);
        Loaded<count> loaded = {};
        Bytes<count> &bytes = loaded.aligned;

        if (at >= 0 && left >= int32_t{count} && !misalignment(from, sizeof(Vector))) {
#pragma unroll
            for (unsigned i = 0; i < bytes.VECTORS; i++)
                bytes.vectors[i] = reinterpret_cast<const Vector *>(from)[i];
        } else if (left <= 0 || at <= -int32_t{count}) {
            return loaded;
        } else if ((y > 0 && y + 1 < rows && row_bytes >= count + 4) ||
                   has(from - skipped, count + 4)) {
            const auto *words = reinterpret_cast<const uint32_t *>(from - skipped);

#pragma unroll
            for (unsigned i = 0; i < bytes.WORDS; i++)
                bytes.words[i] = words[i];
            loaded.last_word = words[bytes.WORDS];
            loaded.shift = 8 * skipped;
        } else {
#pragma unroll
            for (unsigned i = 0; i < count; i++)
                bytes.set(i, at + i < row_bytes ? from[i] : 0);
        }
        return loaded;
    }
};

/* All of a warp copies `size` bytes from shared memory, which is aligned and has a word to spare.
 */
static inline __device__ void copy_out(uint8_t *to, const uint4 *from, unsigned size)
{
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const unsigned head = min((16 - misalignment(to, 16)) % 16, size);
    const unsigned vectors = (size - head) / 16;
    const unsigned tail = head + vectors * 16;
    const auto *bytes = reinterpret_cast<const uint8_t *>(from);

#pragma unroll 1
    for (unsigned i = lane; i < vectors; i += WARP_THREADS) {
        const auto *words = reinterpret_cast<const uint32_t *>(from + i) + head / 4;
        const auto word = [=](unsigned at) {
            return __funnelshift_r(words[at], words[at + 1], head % 4 * 8);
        };

        reinterpret_cast<uint4 *>(to + head)[i] =
            head ? make_uint4(word(0), word(1), word(2), word(3)) : from[i];
    }
    if (lane < head)
        to[lane] = bytes[lane];
    if (tail + lane < size)
        to[tail + lane] = bytes[tail + lane];
}

/* All of a warp calls this, and its threads' bytes go one after another from `to` on. Those past
 * `size` are dropped. A store is slow unless the warp fills whole, aligned pieces of memory with
 * it. So if the bytes do not lie that way, they are first put in order in shared memory. */
template <unsigned count>
__device__ void store_bytes(uint8_t *to, uint32_t size, const Bytes<count> &bytes)
{
    using Vector = typename Bytes<count>::Vector;
    __shared__ uint4 staging[BLOCK_WARPS][WARP_THREADS * count / 16 + 1];
    uint4 *own = staging[threadIdx.x / WARP_THREADS];
    const unsigned lane = threadIdx.x % WARP_THREADS;

    size = min(size, WARP_THREADS * count);
    if (bytes.VECTORS == 1 && !misalignment(to, count) && size % count == 0) {
        if (lane * count < size)
            reinterpret_cast<Vector *>(to)[lane] = bytes.vectors[0];
        return;
    }
#pragma unroll
    for (unsigned i = 0; i < bytes.VECTORS; i++)
        reinterpret_cast<Vector *>(own)[lane * bytes.VECTORS + i] = bytes.vectors[i];
    __syncwarp();
    copy_out(to, own, size);
    __syncwarp();
}

/* A span, as one of its threads sees it. Positions and sizes are in pixels. */
template <unsigned pixels> struct Span {
    uint32_t left;
    uint32_t y;
    uint32_t width; /* of the picture */
    uint32_t height;
    uint32_t index; /* in its tile */

    /* The thread's first pixel. */
    __device__ uint32_t x() const
    {
        return left + threadIdx.x % WARP_THREADS * pixels;
    }

    /* These two take a plane whose pixels have `size` bytes. */
    template <unsigned size>
    __device__ Loaded<pixels * size> load(const void *plane, uint64_t pitch) const
    {
        return Plane{static_cast<const uint8_t *>(plane), pitch, width * size, height}
            .load<pixels * size>(static_cast<int32_t>(x() * size), y);
    }

    template <unsigned count>
    __device__ void store(void *plane, uint64_t pitch, const Bytes<count> &bytes) const
    {
        constexpr unsigned size = count / pixels;

        store_bytes(static_cast<uint8_t *>(plane) + y * pitch + left * size, (width - left) * size,
                    bytes);
    }

    /* These two take the op's own input and output. */
    template <unsigned size> __device__ Loaded<pixels * size> load(const pixel_op &op) const
    {
        return load<size>(op.in, op.in_pitch);
    }

    template <unsigned count>
    __device__ void store(const pixel_op &op, const Bytes<count> &bytes) const
    {
        store(op.out, op.out_pitch, bytes);
    }

    __device__ void advance()
    {
        const bool ends_row = left + WARP_THREADS * pixels >= width;

        left = ends_row ? 0 : left + WARP_THREADS * pixels;
        y += ends_row;
        index++;
    }
};

using LongSpan = Span<THREAD_PIXELS>;
using ShortSpan = Span<SHORT_THREAD_PIXELS>;

/* Spans are numbered in the order of the rows. The result may lie below the op's last row. */
template <unsigned pixels>
__device__ Span<pixels> find_span(const pixel_op &op, uint32_t tile, uint32_t index)
{
    const uint32_t across = (op.width - 1) / (WARP_THREADS * pixels) + 1;
    const uint32_t number = tile * TILE_SPANS + index;

    return {number % across * WARP_THREADS * pixels, op.top + number / across, op.width, op.height,
            index};
}

/* Calls write(span, read(span)) for the warp's spans of a tile. It reads `ahead` spans before it
 * writes any, so that their loads are in flight together. */
template <unsigned ahead, unsigned pixels = THREAD_PIXELS, typename Read, typename Write>
__device__ void each_span(const pixel_op &op, uint32_t tile, Read read, Write write)
{
    static_assert(WARP_SPANS % ahead == 0, "whole groups");
    const uint32_t bottom = op.bottom;
    Span<pixels> span = find_span<pixels>(op, tile, threadIdx.x / WARP_THREADS * WARP_SPANS);

#pragma unroll 1
    for (unsigned done = 0; done < WARP_SPANS && span.y < bottom; done += ahead) {
        decltype(read(span)) inputs[ahead] = {};
        Span<pixels> next = span;

#pragma unroll
        for (unsigned i = 0; i < ahead; i++, next.advance())
            if (next.y < bottom)
                inputs[i] = read(next);
#pragma unroll
        for (unsigned i = 0; i < ahead; i++, span.advance())
            if (span.y < bottom)
                write(span, inputs[i]);
    }
}

/* For the usual step, which reads pixels of `size` bytes from the same place in its input. */
template <unsigned size, typename Write>
__device__ void map_spans(const pixel_op &op, uint32_t tile, Write write)
{
    each_span<size == 1 ? SPANS_AHEAD : SPANS_AHEAD / 2>(
        op, tile, [&](const LongSpan &span) { return span.load<size>(op); }, write);
}

static inline __device__ void copy_spans(const pixel_op &op, uint32_t tile)
{
    map_spans<1>(op, tile, [&](const LongSpan &span, const Bytes<THREAD_PIXELS> &bytes) {
        span.store(op, bytes);
    });
}

#endif
