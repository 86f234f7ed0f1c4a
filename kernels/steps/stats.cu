/* A warp a tile, 16 bytes a load. No byte outside the item is read. */
#include "kernels/steps/stats.h"
#include "kernels/tiles.cuh"

namespace
{

constexpr unsigned WARPS = BLOCK_THREADS / WARP_THREADS;
constexpr unsigned VECTOR_BYTES = sizeof(uint4);
/* Loads in flight for each thread: 4 KiB a warp, so a small item costs one trip over the link. */
constexpr unsigned LOADS = 8;

/* One thread's share of a tile. `min` and `max` hold four bytes side by side. */
struct Share {
    uint32_t min = 0xFFFFFFFF;
    uint32_t max = 0;
    uint32_t sum = 0;
    uint32_t changes = 0;

    __device__ void add_byte(uint32_t byte, uint32_t before)
    {
        min = __vminu4(min, byte | 0xFFFFFF00);
        max = __vmaxu4(max, byte);
        sum += byte;
        changes += byte != before;
    }

    /* The top byte of `before` is the one that precedes the word. */
    __device__ void add_word(uint32_t word, uint32_t before)
    {
        min = __vminu4(min, word);
        max = __vmaxu4(max, word);
        sum += __vsadu4(word, 0);
        changes += __popc(__vsetne4(word, __funnelshift_l(before, word, 8)));
    }
};

__device__ void add_vectors(Share &share, const uint4 *vectors, unsigned count, uint32_t before,
                            unsigned lane)
{
    uint32_t carried = before << 24;

    for (unsigned base = 0; base < count; base += LOADS * WARP_THREADS) {
        uint4 loaded[LOADS];

#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            const unsigned index = base + i * WARP_THREADS + lane;

            loaded[i] = index < count ? vectors[index] : uint4{};
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            /* Lane 0 receives lane 31's word, which it needs in the next round. */
            const uint32_t neighbour =
                __shfl_sync(WHOLE_WARP, loaded[i].w, lane + WARP_THREADS - 1);

            if (base + i * WARP_THREADS + lane < count) {
                share.add_word(loaded[i].x, lane ? neighbour : carried);
                share.add_word(loaded[i].y, loaded[i].x);
                share.add_word(loaded[i].z, loaded[i].y);
                share.add_word(loaded[i].w, loaded[i].z);
            }
            carried = neighbour;
        }
    }
}

/* Gives every lane the totals of the tile that starts at byte `start` of the item. */
__device__ stats_totals total_tile(const uint8_t *item, uint64_t start, unsigned size,
                                   unsigned lane)
{
    const uint8_t *bytes = item + start;
    const unsigned misaligned = -reinterpret_cast<uintptr_t>(bytes) % VECTOR_BYTES;
    const unsigned head = min(misaligned, size);
    const unsigned vectors = (size - head) / VECTOR_BYTES;
    const unsigned tail = head + vectors * VECTOR_BYTES;
    /* The item's first byte stands as its own predecessor. */
    const auto before = [&](unsigned at) { return item[start + at ? start + at - 1 : 0]; };
    Share share;

    /* Half of the warp takes the bytes before the vectors, and half those after. */
    const unsigned edge = lane < VECTOR_BYTES ? lane : tail + lane - VECTOR_BYTES;
    if (edge < (lane < VECTOR_BYTES ? head : size))
        share.add_byte(bytes[edge], before(edge));
    if (vectors)
        add_vectors(share, reinterpret_cast<const uint4 *>(bytes + head), vectors, before(head),
                    lane);

    for (unsigned distance = WARP_THREADS / 2; distance; distance /= 2) {
        share.min = __vminu4(share.min, __shfl_xor_sync(WHOLE_WARP, share.min, distance));
        share.max = __vmaxu4(share.max, __shfl_xor_sync(WHOLE_WARP, share.max, distance));
        share.sum += __shfl_xor_sync(WHOLE_WARP, share.sum, distance);
        share.changes += __shfl_xor_sync(WHOLE_WARP, share.changes, distance);
    }
    for (unsigned bits = 16; bits >= 8; bits /= 2) {
        share.min = __vminu4(share.min, share.min >> bits);
        share.max = __vmaxu4(share.max, share.max >> bits);
    }
    return {share.sum, share.changes, share.min & 0xFF, share.max & 0xFF};
}

/* Adds a tile to its item. The warp that adds the last one gets true, and the item's totals. */
__device__ bool gather(stats_op *op, stats_totals &totals, uint64_t tiles, unsigned lane)
{
    bool last = false;

    if (lane == 0) {
        atomicAdd(atomic_word(&op->totals.sum), totals.sum);
        atomicAdd(atomic_word(&op->totals.changes), totals.changes);
        atomicMin(&op->totals.min, totals.min);
        atomicMax(&op->totals.max, totals.max);
        /* The totals must be visible before the count says that they are. */
        __threadfence();
        last = atomicAdd(atomic_word(&op->tiles_done), 1) == tiles - 1;
    }
    __syncwarp();
    if (!__shfl_sync(WHOLE_WARP, last, 0))
        return false;
    __threadfence();

    const volatile stats_totals *all = &op->totals;
    totals = {all->sum, all->changes, all->min, all->max};
    return true;
}

__global__ void __launch_bounds__(BLOCK_THREADS)
    stats_kernel(stats_op *ops, uint64_t op_count, uint64_t tile_count)
{
    const unsigned lane = threadIdx.x % WARP_THREADS;
    const uint64_t tile = uint64_t{blockIdx.x} * WARPS + threadIdx.x / WARP_THREADS;

    if (tile >= tile_count)
        return;
    stats_op *op = ops + find_op(ops, op_count, tile_count, tile);

    /* One read for the four words that matter, since the table may lie across the link. */
    const uint64_t word = lane < 4 ? reinterpret_cast<const uint64_t *>(op)[lane] : 0;
    const auto field = [&](size_t offset) {
        return __shfl_sync(WHOLE_WARP, word, static_cast<int>(offset / sizeof word));
    };
    static_assert(offsetof(stats_op, totals) == 4 * sizeof word, "the words read above");
    const uint64_t start = (tile - field(offsetof(reduce_op, header))) * STATS_TILE_BYTES;
    const uint64_t size = field(offsetof(reduce_op, size));
    const auto *item = reinterpret_cast<const uint8_t *>(field(offsetof(reduce_op, in)));
    auto *partial = reinterpret_cast<uint64_t *>(field(offsetof(reduce_op, partial)));

    /* Asked for now, so that it crosses the link beside the rest. */
    const uint8_t end_byte = stats_end_byte(item, size, lane);
    const uint64_t left = size - start;
    stats_totals totals =
        total_tile(item, start,
                   left < STATS_TILE_BYTES ? static_cast<unsigned>(left) : STATS_TILE_BYTES, lane);

    if (size > STATS_TILE_BYTES && !gather(op, totals, count_tiles(size, STATS_TILE_BYTES), lane))
        return;
    if (lane < STATS_PARTIAL_WORDS)
        partial[lane] = stats_word(&totals, size, end_byte, lane);
}

} // namespace

cudaError_t stats_launch(const launch &work, cudaStream_t stream)
{
    return launch_blocks<stats_op>(stats_kernel, (work.tile_count + WARPS - 1) / WARPS, work,
                                   stream);
}
