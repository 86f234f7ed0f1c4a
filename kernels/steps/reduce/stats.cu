/* A warp takes a tile, or in a large launch a few: the item's totals then see fewer atomics. */
#include "kernels/steps/reduce/stats.cuh"

#include "kernels/backend/cuda/persistent_kernel.cuh"

namespace
{

constexpr uint64_t WARP_TILES_MAX = 4;
/* About what the largest GPUs run at once. */
constexpr uint64_t WARPS_WANTED = 4096;

__host__ __device__ uint64_t tiles_a_warp(uint64_t tile_count)
{
    const uint64_t share = tile_count / WARPS_WANTED;

    return share < 1 ? 1 : share < WARP_TILES_MAX ? share : WARP_TILES_MAX;
}

/* One word of what stats_write gives. */
__device__ uint64_t word_of(const Stretch &item, uint64_t size, unsigned word)
{
    if (size == 0)
        return 0;
    return word == STATS_COUNT        ? size
           : word == STATS_MIN        ? item.totals.min
           : word == STATS_MAX        ? item.totals.max
           : word == STATS_SUM        ? item.totals.sum
           : word == STATS_RUNS       ? item.totals.changes + 1
           : word == STATS_FIRST_BYTE ? item.first
           : word == STATS_LAST_BYTE  ? item.last
                                      : 0;
}

/* Adds tiles to their item. The warp that adds the last gets true, and the item's totals. */
__device__ bool gather(stats_op *op, stats_totals &totals, uint64_t added, uint64_t tiles,
                       unsigned lane)
{
    bool last = false;

    if (lane == 0) {
        atomicAdd(atomic_word(&op->totals.sum), totals.sum);
        atomicAdd(atomic_word(&op->totals.changes), totals.changes);
        atomicMin(&op->totals.min, totals.min);
        atomicMax(&op->totals.max, totals.max);
        /* The totals must be visible before the count says that they are. */
        __threadfence();
        last = atomicAdd(atomic_word(&op->tiles_done), added) == tiles - added;
    }
    __syncwarp();
    if (!__shfl_sync(WHOLE_WARP, last, 0))
        return false;
    __threadfence();

    const volatile stats_totals *all = &op->totals;
    totals = {all->sum, all->changes, all->min, all->max};
    return true;
}

/* Does the op's tiles from `tile`, and at most `most` of them. Returns how many those are. */
__device__ unsigned run_tiles(stats_op *op, uint64_t tile, unsigned most, unsigned lane)
{
    /* One read for the four words that matter, since the table may lie across the link. Each is
     * taken from there whenever it is needed, which leaves the registers to the loads. */
    const uint64_t word = lane < 4 ? reinterpret_cast<const uint64_t *>(op)[lane] : 0;
    const auto field = [&](size_t offset) {
        return __shfl_sync(WHOLE_WARP, word, static_cast<int>(offset / sizeof word));
    };
    const auto item = [&] {
        return reinterpret_cast<const uint8_t *>(field(offsetof(reduce_op, in)));
    };
    static_assert(offsetof(stats_op, totals) == 4 * sizeof word, "the words read above");
    const uint64_t start = (tile - field(offsetof(reduce_op, header))) * STATS_TILE_BYTES;
    const auto bytes = static_cast<unsigned>(
        min(field(offsetof(reduce_op, size)) - start, uint64_t{most} * STATS_TILE_BYTES));
    Stretch own = stats_of_stretch<false>(item(), start, bytes, lane);

    const uint64_t size = field(offsetof(reduce_op, size));
    const auto tiles = static_cast<unsigned>(count_tiles(bytes, STATS_TILE_BYTES));
    if (bytes != size) {
        if (!gather(op, own.totals, tiles, count_tiles(size, STATS_TILE_BYTES), lane))
            return tiles;
        own.first = item()[0];
        own.last = item()[size - 1];
    }

    auto *partial = reinterpret_cast<uint64_t *>(field(offsetof(reduce_op, partial)));
    if (lane < STATS_PARTIAL_WORDS)
        partial[lane] = word_of(own, size, lane);
    return tiles;
}

__global__ void __launch_bounds__(BLOCK_THREADS, 4)
    stats_kernel(stats_op *ops, uint64_t op_count, uint64_t tile_count)
{
    const uint64_t share = tiles_a_warp(tile_count);
    uint64_t tile = (uint64_t{blockIdx.x} * BLOCK_WARPS + threadIdx.x / WARP_THREADS) * share;

    if (tile >= tile_count)
        return;
    stats_op *op = ops + find_op(ops, op_count, tile_count, tile);
    for (auto left = static_cast<unsigned>(min(share, tile_count - tile)); left; op++) {
        const unsigned done = run_tiles(op, tile, left, threadIdx.x % WARP_THREADS);

        tile += done;
        left -= done;
    }
}

cudaError_t start(const launch &work, cudaStream_t stream)
{
    const uint64_t blocks =
        count_tiles(work.tile_count, BLOCK_WARPS * tiles_a_warp(work.tile_count));

    return launch_blocks<stats_op>(stats_kernel, blocks, work, stream);
}

/* For the persistent kernel. The first word has the changes above the sum. The second has min, max,
 * first and last, from its lowest byte up. */
__device__ uint64_t answer(const uint8_t *item, unsigned size, unsigned lane)
{
    const Stretch all = stats_of_stretch<true>(item, 0, size, lane);
    const stats_totals &totals = all.totals;

    return lane ? all.last << 24 | all.first << 16 | totals.max << 8 | totals.min
                : totals.changes << 32 | totals.sum;
}

void write_record(const reduce_op &item, uint64_t sums, uint64_t bytes)
{
    const auto byte = [bytes](int index) { return static_cast<uint8_t>(bytes >> 8 * index); };
    const stats_totals totals = {sums & UINT32_MAX, sums >> 32, byte(0), byte(1)};

    stats_write(item.partial, &totals, item.size, byte(2), byte(3));
}

const persistent_code persistent = {persistent_kernel<answer>, write_record};

} // namespace

const cuda_code stats_cuda = {start, &persistent};
