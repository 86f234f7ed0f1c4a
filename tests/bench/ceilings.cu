/* What the hardware can do: the link, the device's memory, and a launch. */
#include "tests/bench/cuda_check.cuh"

#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

namespace
{

/* Copies queued each way, so that neither engine waits for the host. Each has host memory of its
 * own, as the clients' frames do. */
constexpr unsigned DEPTH = 8;

struct Direction {
    uint64_t bytes;
    cudaMemcpyKind kind;
    uint8_t *host;
    uint8_t *device;
    cudaStream_t stream;
    cudaEvent_t done[DEPTH];

    bool create()
    {
        TRY(cudaHostAlloc(&host, DEPTH * bytes + 1, cudaHostAllocDefault));
        TRY(cudaMalloc(&device, DEPTH * bytes + 1));
        TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        for (cudaEvent_t &event : done)
            TRY(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
        make_long_bytes(host, DEPTH * bytes);
        if (kind == cudaMemcpyDeviceToHost) {
            TRY(cudaMemcpy(device, host, DEPTH * bytes, cudaMemcpyDefault));
            memset(host, 0, DEPTH * bytes);
        }
        TRY(cudaDeviceSynchronize());
        return true;
    }

    bool check() const
    {
        std::vector<uint8_t> there(DEPTH * bytes + 1);

        TRY(cudaDeviceSynchronize());
        TRY(cudaMemcpy(there.data(), device, DEPTH * bytes, cudaMemcpyDefault));
        return memcmp(there.data(), host, DEPTH * bytes) == 0 ||
               load_failed("the link", "the two ends differ");
    }

    bool copy_again(unsigned index)
    {
        const bool up = kind == cudaMemcpyHostToDevice;

        if (bytes == 0)
            return true;
        TRY(cudaEventSynchronize(done[index]));
        TRY(cudaMemcpyAsync((up ? device : host) + index * bytes,
                            (up ? host : device) + index * bytes, bytes, kind, stream));
        TRY(cudaEventRecord(done[index], stream));
        return true;
    }
};

constexpr unsigned READ_THREADS = 256;
constexpr unsigned READ_LOADS = 8;

/* As little as can be done with every byte. */
__global__ void read_all(const uint4 *vectors, unsigned *folded)
{
    const size_t first = size_t{blockIdx.x} * READ_THREADS * READ_LOADS + threadIdx.x;
    unsigned bits = 0;

    for (unsigned i = 0; i < READ_LOADS; i++) {
        const uint4 loaded = vectors[first + i * READ_THREADS];

        bits ^= loaded.x ^ loaded.y ^ loaded.z ^ loaded.w;
    }
    for (unsigned distance = 16; distance; distance /= 2)
        bits ^= __shfl_xor_sync(~0U, bits, distance);
    if (threadIdx.x % 32 == 0)
        folded[blockIdx.x * (READ_THREADS / 32) + threadIdx.x / 32] = bits;
}

__global__ void set_flag(volatile unsigned *flag, unsigned value)
{
    *flag = value;
}

unsigned fold(const void *bytes, size_t size)
{
    const auto *words = static_cast<const unsigned *>(bytes);

    return std::accumulate(words, words + size / sizeof *words, 0U, std::bit_xor<>());
}

/* Reads or copies 1 GiB, sixteen times between two waits. */
bool load_device(member *member, bool copies)
{
    constexpr unsigned BLOCKS = GIB / sizeof(uint4) / READ_THREADS / READ_LOADS;
    const size_t made_bytes = copies ? GIB : BLOCKS * (READ_THREADS / 32) * sizeof(unsigned);
    std::vector<uint8_t> host(GIB);
    uint4 *from = nullptr;
    unsigned *to = nullptr;

    make_long_bytes(host.data(), GIB);
    const unsigned expected = fold(host.data(), GIB);
    TRY(cudaMalloc(&from, GIB));
    TRY(cudaMalloc(&to, made_bytes));
    TRY(cudaMemcpy(from, host.data(), GIB, cudaMemcpyDefault));
    do {
        for (int i = 0; i < 16; i++) {
            if (copies)
                TRY(cudaMemcpyAsync(to, from, GIB, cudaMemcpyDefault));
            else
                read_all<<<BLOCKS, READ_THREADS>>>(from, to);
        }
        TRY(cudaGetLastError());
        TRY(cudaDeviceSynchronize());
    } while (member_report(member, 16 * (copies ? 2 : 1) * GIB / MIB));
    TRY(cudaMemcpy(host.data(), to, made_bytes, cudaMemcpyDefault));
    return fold(host.data(), made_bytes) == expected ||
           load_failed("the device's memory", "the bytes came back changed");
}

} // namespace

bool load_link(member *member, const void *context)
{
    const link_copies &sizes = *static_cast<const link_copies *>(context);
    Direction up{};
    Direction down{};

    up.bytes = sizes.up_bytes;
    up.kind = cudaMemcpyHostToDevice;
    down.bytes = sizes.down_bytes;
    down.kind = cudaMemcpyDeviceToHost;
    if (!up.create() || !down.create())
        return false;
    for (unsigned i = 0; member_report(member, 1); i++)
        if (!up.copy_again(i % DEPTH) || !down.copy_again(i % DEPTH))
            return false;
    return up.check() && down.check();
}

bool load_device_copy(member *member, const void *)
{
    return load_device(member, true);
}

bool load_device_read(member *member, const void *)
{
    return load_device(member, false);
}

bool load_launch(member *member, const void *context)
{
    const bool spins = *static_cast<const bool *>(context);
    volatile unsigned *flag = nullptr;
    cudaStream_t stream = nullptr;

    TRY(cudaHostAlloc(const_cast<unsigned **>(&flag), sizeof *flag, cudaHostAllocMapped));
    TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    *flag = 0;
    for (unsigned value = 1; member_report(member, 1); value++) {
        const uint64_t since_ns = clock_now_ns();

        set_flag<<<1, 1, 0, stream>>>(flag, value);
        TRY(cudaGetLastError());
        if (!spins)
            TRY(cudaStreamSynchronize(stream));
        while (*flag != value)
            if (clock_now_ns() - since_ns > NS_PER_S)
                return load_failed("a launch", "its flag was not set");
        member_time(member, clock_now_ns() - since_ns);
    }
    return true;
}
