/* One warp's totals of a stretch of an item, 16 bytes a load. No byte outside the item is read. */
#ifndef KERNELS_STEPS_REDUCE_STATS_CUH
#define KERNELS_STEPS_REDUCE_STATS_CUH

#include "kernels/backend/cuda/tiles.cuh"
#include "kernels/steps/reduce/stats.h"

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
    uint32_t first = 0;   /* byte of its vectors */
    uint32_t last = 0;
    uint32_t carried = 0; /* for lane 0, the word before its next vector */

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

    /* One round of loads. Unless it is `whole`, only the first `count` vectors exist. The very
     * first byte stands as its own predecessor. */
    template <bool fresh, bool whole>
    __device__ void add_round(const uint4 *vectors, unsigned count, bool is_first, unsigned lane)
    {
        const uint4 *own = vectors + lane;
        uint4 loaded[STATS_LOADS];

#pragma unroll
        for (unsigned i = 0; i < STATS_LOADS; i++, own += WARP_THREADS)
            loaded[i] = whole || i * WARP_THREADS + lane < count ? stats_read<fresh>(own) : uint4{};
        if (is_first) {
            first = loaded[0].x & 0xFF;
            carried = first << 24;
        }
#pragma unroll
        for (unsigned i = 0; i < STATS_LOADS; i++) {
            /* Lane 0 receives lane 31's word, which it needs for its next vector. */
            const uint32_t neighbour =
                __shfl_sync(WHOLE_WARP, loaded[i].w, lane + WARP_THREADS - 1);

            if (whole || i * WARP_THREADS + lane < count) {
                add_word(loaded[i].x, lane ? neighbour : carried);
                add_word(loaded[i].y, loaded[i].x);
                add_word(loaded[i].z, loaded[i].y);
                add_word(loaded[i].w, loaded[i].z);
                last = loaded[i].w >> 24;
            }
            carried = neighbour;
        }
    }

    __device__ stats_totals add_up_warp() const
    {
        uint32_t low = ::min(min >> 24, min >> 8 & 0xFF);
        uint32_t high = ::max(max >> 24, max >> 8 & 0xFF);
        uint32_t all_sum = sum;
        uint32_t all_changes = changes;

        for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2) {
            low = ::min(low, __shfl_xor_sync(WHOLE_WARP, low, distance));
            high = ::max(high, __shfl_xor_sync(WHOLE_WARP, high, distance));
            all_sum += __shfl_xor_sync(WHOLE_WARP, all_sum, distance);
            all_changes += __shfl_xor_sync(WHOLE_WARP, all_changes, distance);
        }
        return {all_sum, all_changes / 128, low, high};
    }
};

struct Stretch {
    stats_totals totals;
    uint32_t first; /* byte, if it has any */
    uint32_t last;
};

/* Gives every lane the totals of `size` bytes from byte `start` of the item; 16 MiB at most.
 *
 * No byte is loaded twice: fresh loads of one cache line cross the link one after another. */
template <bool fresh>
__device__ Stretch stats_of_stretch(const uint8_t *item, uint64_t start, unsigned size,
                                    unsigned lane)
{
    constexpr unsigned ROUND = STATS_LOADS * WARP_THREADS;
    const uint8_t *bytes = item + start;
    const unsigned misaligned = -reinterpret_cast<uintptr_t>(bytes) % VECTOR_BYTES;
    const unsigned head = min(misaligned, size);
    const auto *vectors = reinterpret_cast<const uint4 *>(bytes + head);
    const unsigned count = (size - head) / VECTOR_BYTES;
    const unsigned tail = (size - head) % VECTOR_BYTES;
    /* Half of the warp takes the head, and half the tail; the head's spare lane takes the byte
     * before. They are asked for now and added last, so that all loads cross the link together. */
    constexpr unsigned SPARE = VECTOR_BYTES - 1;
    const bool in_head = lane < VECTOR_BYTES;
    const unsigned place = lane % VECTOR_BYTES;
    const bool has_edge = place < (in_head ? head : tail);
    const uint8_t *at = lane == SPARE ? bytes - 1 : bytes + (in_head ? 0 : size - tail) + place;
    const uint32_t edge = has_edge || (lane == SPARE && start) ? stats_read<fresh>(at) : 0;
    StatsShare share;
    unsigned done = 0;

    for (; done + ROUND <= count; done += ROUND)
        share.add_round<fresh, true>(vectors + done, ROUND, done == 0, lane);
    if (done < count)
        share.add_round<fresh, false>(vectors + done, count - done, done == 0, lane);

    /* The head, the vectors and the tail are joined. Any of them may be empty. */
    const auto edge_of = [edge](unsigned from) { return __shfl_sync(WHOLE_WARP, edge, from); };
    const uint32_t first_vector = __shfl_sync(WHOLE_WARP, share.first, 0);
    const uint32_t first = head ? edge_of(0) : count ? first_vector : edge_of(VECTOR_BYTES);
    const uint32_t before_head = start ? edge_of(SPARE) : first;
    const uint32_t before_vectors = head ? edge_of(head - 1) : before_head;
    const uint32_t before_tail =
        count ? __shfl_sync(WHOLE_WARP, share.last, count - 1) : before_vectors;
    const uint32_t neighbour = edge_of(lane + WARP_THREADS - 1);

    if (has_edge)
        share.add_byte(edge, place ? neighbour : in_head ? before_head : before_tail);

    stats_totals totals = share.add_up_warp();
    totals.changes += count && first_vector != before_vectors;
    return {totals, first, tail ? edge_of(VECTOR_BYTES + tail - 1) : before_tail};
}

#endif
