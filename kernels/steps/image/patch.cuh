/* A block makes its patch in shared memory, in whatever order suits its loads. It then stores the
 * patch row by row, in words. */
#ifndef KERNELS_STEPS_IMAGE_PATCH_CUH
#define KERNELS_STEPS_IMAGE_PATCH_CUH

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/image/patch.h"

/* A step chooses the `padding` of each row, in words, so that its threads use different banks. */
template <unsigned channels, unsigned rows, unsigned padding> struct PatchMemory {
    static constexpr unsigned ROW_WORDS = PATCH_COLUMNS * channels / 4;

    uint32_t words[rows][ROW_WORDS + padding];

    __device__ uint8_t *pixel(unsigned x, unsigned y)
    {
        return reinterpret_cast<uint8_t *>(words[y]) + x * channels;
    }

    /* Every thread of the block calls this, once it has made its pixels. */
    __device__ void store(const pixel_op &op, const patch &place)
    {
        const unsigned lane = threadIdx.x % WARP_THREADS;
        const unsigned warp = threadIdx.x / WARP_THREADS;
        const unsigned row_bytes = place.columns * channels;
        const uint64_t pitch = op.out_pitch;
        uint8_t *out = sample_out(&op, place.left * channels, place.top + warp);

        __syncthreads();
        if ((reinterpret_cast<uintptr_t>(op.out) | pitch | row_bytes) % 4 == 0) {
            for (unsigned y = warp; y < place.rows; y += BLOCK_WARPS, out += BLOCK_WARPS * pitch)
#pragma unroll
                for (unsigned first = 0; first < ROW_WORDS; first += WARP_THREADS)
                    if (first + lane < row_bytes / 4)
                        reinterpret_cast<uint32_t *>(out)[first + lane] = words[y][first + lane];
            return;
        }
        for (unsigned y = warp; y < place.rows; y += BLOCK_WARPS, out += BLOCK_WARPS * pitch)
            for (unsigned i = lane; i < row_bytes; i += WARP_THREADS)
                out[i] = pixel(0, y)[i];
    }
};

/* Loads `count` bytes from any address, by way of the aligned words that hold them. So it may read
 * up to three bytes past them, which the caller makes sure are in the picture. */
template <unsigned count>
__device__ void patch_load(const uint8_t *at, uint32_t (&words)[(count + 3) / 4])
{
    constexpr unsigned word_count = (count + 3) / 4;
    const auto skipped = static_cast<unsigned>(reinterpret_cast<uintptr_t>(at) % 4);
    const auto *aligned = reinterpret_cast<const uint32_t *>(at - skipped);
    uint32_t loaded[word_count + 1];

#pragma unroll
    for (unsigned i = 0; i < word_count; i++)
        loaded[i] = __ldg(aligned + i);
    loaded[word_count] = skipped + count > 4 * word_count ? __ldg(aligned + word_count) : 0;
#pragma unroll
    for (unsigned i = 0; i < word_count; i++)
        words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * skipped);
}

/* Spreads the words of four pixels to a word for each. The bytes past a pixel's channels are left
 * as they happen to be. */
template <unsigned channels>
__device__ void patch_unpack(const uint32_t (&words)[channels], uint32_t (&pixels)[4])
{
#pragma unroll
    for (unsigned i = 0; i < 4; i++)
        pixels[i] =
            __funnelshift_r(words[i * channels / 4], words[(i * channels + channels - 1) / 4],
                            8 * (i * channels % 4));
}

template <unsigned channels>
__device__ void patch_pack(const uint32_t (&pixels)[4], uint32_t *words)
{
    if constexpr (channels == 1) {
        words[0] = __byte_perm(__byte_perm(pixels[0], pixels[1], 0x40),
                               __byte_perm(pixels[2], pixels[3], 0x40), 0x5410);
    } else {
        words[0] = __byte_perm(pixels[0], pixels[1], 0x4210);
        words[1] = __byte_perm(pixels[1], pixels[2], 0x5421);
        words[2] = __byte_perm(pixels[2], pixels[3], 0x6542);
    }
}

static inline __device__ uint32_t patch_pair(int32_t first_weight, int32_t second_weight)
{
    return __byte_perm(first_weight, second_weight, 0x5410);
}

/* Adds to `sum` the products of a pair of signed 16-bit weights with two of a word's bytes: those
 * of its low half, or of its high half. */
template <bool is_high> __device__ int32_t patch_weigh(uint32_t pair, uint32_t bytes, int32_t sum)
{
#if __CUDA_ARCH__ >= 610
    if constexpr (is_high)
        asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pair), "r"(bytes));
    else
        asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pair), "r"(bytes));
    return sum;
#else
    const uint32_t half = is_high ? bytes >> 16 : bytes;

    return sum + static_cast<int16_t>(pair) * static_cast<uint8_t>(half) +
           static_cast<int16_t>(pair >> 16) * static_cast<uint8_t>(half >> 8);
#endif
}

#endif
