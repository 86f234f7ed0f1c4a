/* The baseline for small jobs: CUDA used directly, by a thread or a process. */
#include "tests/bench/cuda_check.cuh"

#include <cstring>

namespace
{

constexpr unsigned THREADS = SMALL_BYTES / sizeof(uint4);

/* A block an item, one 16-byte load a thread. */
__global__ void __launch_bounds__(THREADS) item_stats(const uint4 *items, cubatch_stats *records)
{
    __shared__ unsigned last_bytes[THREADS];
    __shared__ uint4 partial[THREADS / 32];
    const uint4 loaded = items[blockIdx.x * THREADS + threadIdx.x];
    const unsigned words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
    uint4 own = {255, 0, 0, 0}; /* min, max, sum, changes */
    const auto merge = [&own](uint4 other) {
        own = {min(own.x, other.x), max(own.y, other.y), own.z + other.z, own.w + other.w};
    };

    last_bytes[threadIdx.x] = loaded.w >> 24;
    __syncthreads();
    unsigned before = threadIdx.x ? last_bytes[threadIdx.x - 1] : loaded.x & 255;
#pragma unroll
    for (unsigned i = 0; i < sizeof loaded; i++) {
        const unsigned byte = words[i / 4] >> i % 4 * 8 & 255;

        merge({byte, byte, byte, byte != before});
        before = byte;
    }
    for (unsigned distance = 16; distance; distance /= 2)
        merge({__shfl_xor_sync(~0U, own.x, distance), __shfl_xor_sync(~0U, own.y, distance),
               __shfl_xor_sync(~0U, own.z, distance), __shfl_xor_sync(~0U, own.w, distance)});
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (unsigned warp = 1; warp < THREADS / 32; warp++)
            merge(partial[warp]);
        records[blockIdx.x] = {SMALL_BYTES, own.x, own.y, own.z, own.w + 1};
    }
}

struct Memory {
    uint4 *items;
    cubatch_stats *records;
};

bool start_jobs(const direct &settings, Memory host, Memory device, unsigned first, unsigned count,
                cudaStream_t stream)
{
    const size_t offset = size_t{first} * THREADS;

    if (!settings.in_place)
        TRY(cudaMemcpyAsync(device.items + offset, host.items + offset, count * SMALL_BYTES,
                            cudaMemcpyHostToDevice, stream));
    item_stats<<<count, THREADS, 0, stream>>>(device.items + offset, device.records + first);
    TRY(cudaGetLastError());
    if (!settings.in_place)
        TRY(cudaMemcpyAsync(host.records + first, device.records + first,
                            count * sizeof(cubatch_stats), cudaMemcpyDeviceToHost, stream));
    return true;
}

/* Each word of a record says by itself that it has come, so the kernel needs no fence. */
bool await_records(const cubatch_stats *records, unsigned count, cudaStream_t stream)
{
    const auto *words = reinterpret_cast<const volatile uint64_t *>(records);

    for (size_t i = 0, spins = 1; i < count * sizeof *records / sizeof *words; spins++) {
        if (words[i] != UINT64_MAX)
            i++;
        else if (spins % (1 << 24) == 0 && cudaStreamQuery(stream) != cudaErrorNotReady)
            TRY(cudaGetLastError());
    }
    return true;
}

} // namespace

bool load_small_direct(member *member, const void *context)
{
    const direct &settings = *static_cast<const direct *>(context);
    const size_t item_bytes = size_t{settings.depth} * SMALL_BYTES;
    const size_t record_bytes = settings.depth * sizeof(cubatch_stats);
    const unsigned per_launch = settings.batched ? settings.depth : 1;
    const unsigned stream_count = min(settings.streams, settings.depth / per_launch);
    cubatch_stats expected[SMALL_DEPTH];
    cudaStream_t streams[DIRECT_STREAMS];
    Memory host{};
    Memory device{};

    TRY(cudaHostAlloc(&host.items, item_bytes, cudaHostAllocMapped));
    TRY(cudaHostAlloc(&host.records, record_bytes, cudaHostAllocMapped));
    if (settings.in_place) {
        TRY(cudaHostGetDevicePointer(&device.items, host.items, 0));
        TRY(cudaHostGetDevicePointer(&device.records, host.records, 0));
    } else {
        TRY(cudaMalloc(&device.items, item_bytes));
        TRY(cudaMalloc(&device.records, record_bytes));
    }
    for (unsigned i = 0; i < stream_count; i++)
        TRY(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    make_small_items(member, settings.depth, reinterpret_cast<uint8_t *>(host.items), expected);
    do {
        memset(host.records, 0xFF, record_bytes);

        const uint64_t since_ns = clock_now_ns();
        for (unsigned first = 0; first < settings.depth; first += per_launch)
            if (!start_jobs(settings, host, device, first, per_launch,
                            streams[first % stream_count]))
                return false;
        if (settings.spins && !await_records(host.records, settings.depth, streams[0]))
            return false;
        for (unsigned i = 0; i < stream_count && !settings.spins; i++)
            TRY(cudaStreamSynchronize(streams[i]));
        if (settings.depth == 1)
            member_time(member, clock_now_ns() - since_ns);
        if (memcmp(host.records, expected, record_bytes) != 0)
            return load_failed("direct CUDA", "a record is wrong");
    } while (member_report(member, settings.depth));
    for (unsigned i = 0; i < stream_count; i++)
        TRY(cudaStreamDestroy(streams[i]));
    return true;
}
