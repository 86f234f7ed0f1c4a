/* Uploads only the rows that a resize reads. They are too many for a copy each, so a kernel fetches
 * them, with one warp for each row. */
#include "kernels/backend/cuda/cuda.cuh"
#include "kernels/backend/cuda/tiles.cuh"

namespace
{

/* This is enough to keep PCIe busy. More would only crowd out the copies that go the other way. */
constexpr unsigned BLOCKS = 8;
constexpr unsigned WARPS = BLOCKS * BLOCK_WARPS;
constexpr unsigned LOADS = 4;

__global__ void __launch_bounds__(BLOCK_THREADS) fetch_rows(copy plane, row_choice choice)
{
    const uint64_t count = plane.row_bytes / sizeof(uint4);

    for (uint32_t pick = (blockIdx.x * BLOCK_THREADS + threadIdx.x) / WARP_THREADS;
         pick < 2 * choice.count; pick += WARPS) {
        const uint32_t row = row_choice_pick(&choice, pick);

        if (row == NO_ROW)
            continue;
        const auto *from = reinterpret_cast<const uint4 *>(plane.from + row * plane.from_pitch);
        auto *to = reinterpret_cast<uint4 *>(plane.to + row * plane.to_pitch);

        for (uint64_t at = threadIdx.x % WARP_THREADS; at < count; at += LOADS * WARP_THREADS) {
            uint4 loaded[LOADS];

#pragma unroll
            for (unsigned i = 0; i < LOADS; i++)
                loaded[i] = at + i * WARP_THREADS < count ? from[at + i * WARP_THREADS] : uint4{};
#pragma unroll
            for (unsigned i = 0; i < LOADS; i++)
                if (at + i * WARP_THREADS < count)
                    to[at + i * WARP_THREADS] = loaded[i];
        }
    }
}

} // namespace

status cuda_copy_rows(backend *base, unsigned lane, const copy *plane, const row_choice *choice,
                      error *error)
{
    void *arguments[] = {const_cast<copy *>(plane), const_cast<row_choice *>(choice)};

    return check(cudaLaunchKernel(reinterpret_cast<const void *>(fetch_rows), dim3(BLOCKS),
                                  dim3(BLOCK_THREADS), arguments, 0, take_stream(base, lane)),
                 "launching an upload of rows", error);
}
