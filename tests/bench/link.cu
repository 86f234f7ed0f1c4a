/* The link's ceiling: pinned copies up and down at once, and nothing else. */
#include "tests/bench/cuda_check.cuh"
#include "tests/support/random.h"

#include <cstring>

namespace
{

/* Copies queued each way, so that neither engine waits for the host. Each has host memory of its
 * own, as the clients' frames do. */
constexpr unsigned DEPTH = 16;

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
        return true;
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

} // namespace

bool load_link(member *member, const void *context)
{
    const link_copies &sizes = *static_cast<const link_copies *>(context);
    Direction up{};
    Direction down{};
    uint64_t seed = 1;

    up.bytes = sizes.up_bytes;
    up.kind = cudaMemcpyHostToDevice;
    down.bytes = sizes.down_bytes;
    down.kind = cudaMemcpyDeviceToHost;
    if (!up.create() || !down.create())
        return false;
    random_fill(&seed, up.host, DEPTH * up.bytes);
    TRY(cudaMemcpy(down.device, up.host, DEPTH * down.bytes, cudaMemcpyHostToDevice));
    TRY(cudaDeviceSynchronize());

    for (unsigned i = 0; i < DEPTH; i++)
        if (!down.copy_again(i))
            return false;
    TRY(cudaDeviceSynchronize());
    if (memcmp(down.host, up.host, DEPTH * down.bytes) != 0)
        return load_failed("the link", "the bytes came back changed");

    for (unsigned i = 0; member_report(member, 1); i++)
        if (!up.copy_again(i % DEPTH) || !down.copy_again(i % DEPTH))
            return false;
    TRY(cudaDeviceSynchronize());
    return true;
}
