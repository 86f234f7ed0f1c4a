/* One warp's totals of a stretch of an item, 16 bytes a load. No byte outside the item is read. */
#ifndef KERNELS_STEPS_STATS_CUH
#define KERNELS_STEPS_STATS_CUH

#include "kernels/steps/stats.h"
#include "kernels/tiles.cuh"

constexpr unsigned VECTOR_BYTES = sizeof(uint4);
/* Loads in flight for each thread: 4 KiB a warp, so a small item costs one trip over the link. */
constexpr unsigned STATS_LOADS = 8;

/* A kernel that outlives a job must be `fresh`: a cache may hold what that job had there. */
template <bool fresh, typename T> __device__ T stats_read(const T *address)
{
    return fresh ? __ldcv(address) : __ldcg(address);
}

static inline __device__ uint32_t add_bytes(uint32_t total, uint32_t word)
{
#if __CUDA_ARCH__ >= 610
    return __dp4a(word, 0x01010101U, total);
#else
    return total + __vsadu4(word, 0);
#endif
}

/* One thread's share. Recent GPUs compare pairs of 16 bits in one instruction, and bytes in
 * several. So the extremes are the high bytes of such pairs, and each byte gets a turn in a high
 * place. */
struct StatsShare {
    uint32_t min = 0xFFFFFFFF;
    uint32_t max = 0;
    uint32_t sum = 0;
    uint32_t changes = 0; /* times 128 */

    __device__ void add_extremes(uint32_t odd, uint32_t even)
    {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12000
        min = __vimin3_u16x2(min, odd, even);
        max = __vimax3_u16x2(max, odd, even);
#else
        min = __vminu2(min, __vminu2(odd, even));
        max = __vmaxu2(max, __vmaxu2(odd, even));
#endif
    }

    __device__ void add_byte(uint32_t byte, uint32_t before)
    {
        add_extremes(byte * 0x01010101, byte * 0x01010101);
        sum += byte;
        changes += byte != before ? 128 : 0;
    }

    /* The top byte of `before` is the one that precedes the word. */
    __device__ void add_word(uint32_t word, uint32_t before)
    {
        const uint32_t shifted = __funnelshift_l(before, word, 8);
        const uint32_t differing = word ^ shifted;

        add_extremes(word, shifted);
        sum = add_bytes(sum, word);
        changes =
            add_bytes(changes, (((differing & 0x7F7F7F7F) + 0x7F7F7F7F) | differing) & 0x80808080);
    }

    /* One round of loads. Unless it is `whole`, only the first `count` vectors exist. */
    template <bool fresh, bool whole>
    __device__ void add_round(const uint4 *vectors, unsigned count, uint32_t &carried,
                              unsigned lane)
    {
        uint4 loaded[STATS_LOADS];

#pragma unroll
        for (unsigned i = 0; i < STATS_LOADS; i++) {
            const unsigned index = i * WARP_THREADS + lane;

            loaded[i] = whole || index < count ? stats_read<fresh>(vectors + index) : uint4{};
        }
#pragma unroll
        for (unsigned i = 0; i < STATS_LOADS; i++) {
            /* Lane 0 receives lane 31's word, which it needs for its next vector. */
            const uint32_t neighbour =
                __shfl_sync(WHOLE_WARP, loaded[i].w, lane + WARP_THREADS - 1);

            if (whole || i * WARP_THREADS + lane < count) {
                add_word(loaded[i].x, lane ? neighbour : carried << 24);
                add_word(loaded[i].y, loaded[i].x);
                add_word(loaded[i].z, loaded[i].y);
                add_word(loaded[i].w, loaded[i].z);
            }
            carried = neighbour >> 24;
        }
    }
};

/* Gives every lane the totals of `size` bytes from byte `start` of the item; 16 MiB at most. */
template <bool fresh>
__device__ stats_totals stats_of_stretch(const uint8_t *item, uint64_t start, unsigned size,
                                         unsigned lane)
{
    constexpr unsigned ROUND = STATS_LOADS * WARP_THREADS;
    const uint8_t *bytes = item + start;
    const unsigned misaligned = -reinterpret_cast<uintptr_t>(bytes) % VECTOR_BYTES;
    const unsigned head = min(misaligned, size);
    const auto *vectors = reinterpret_cast<const uint4 *>(bytes + head);
    const unsigned count = (size - head) / VECTOR_BYTES;
    const unsigned tail = head + count * VECTOR_BYTES;
    /* The item's first byte stands as its own predecessor. */
    const auto before = [&](unsigned at) -> uint32_t {
        return stats_read<fresh>(item + (start + at ? start + at - 1 : 0));
    };
    /* Half of the warp takes the bytes before the vectors, and half those after. They are asked
     * for now and added last, so that all loads cross the link together. */
    const unsigned edge = lane < VECTOR_BYTES ? lane : tail + lane - VECTOR_BYTES;
    const bool has_edge = edge < (lane < VECTOR_BYTES ? head : size);
    const uint32_t edge_byte = has_edge ? stats_read<fresh>(bytes + edge) : 0;
    const uint32_t before_edge = has_edge ? before(edge) : 0;
    uint32_t carried = count ? before(head) : 0;
    StatsShare share;
    unsigned done = 0;

    for (; done + ROUND <= count; done += ROUND)
        share.add_round<fresh, true>(vectors + done, ROUND, carried, lane);
    if (done < count)
        share.add_round<fresh, false>(vectors + done, count - done, carried, lane);
    if (has_edge)
        share.add_byte(edge_byte, before_edge);

    uint32_t low = min(share.min >> 24, share.min >> 8 & 0xFF);
    uint32_t high = max(share.max >> 24, share.max >> 8 & 0xFF);
    for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2) {
        low = min(low, __shfl_xor_sync(WHOLE_WARP, low, distance));
        high = max(high, __shfl_xor_sync(WHOLE_WARP, high, distance));
        share.sum += __shfl_xor_sync(WHOLE_WARP, share.sum, distance);
        share.changes += __shfl_xor_sync(WHOLE_WARP, share.changes, distance);
    }
    return {share.sum, share.changes / 128, low, high};
}

#endif
