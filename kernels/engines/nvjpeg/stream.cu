#include "kernels/backend/cuda/cuda.cuh"

extern "C" {
#include "kernels/engines/nvjpeg/stream.h"
#include "proto/util/clock.h"
}

#include <sys/mman.h>

namespace
{

/* Waking from sleep would add much to the time of one small file. */
constexpr uint64_t SPIN_NS = 200 * NS_PER_US;
constexpr uint64_t POLL_NS = 100 * NS_PER_US;

/* A lower number is more urgent, and CUDA clamps it to the device's range. */
constexpr int URGENT_PRIORITY = -2;

constexpr unsigned SIDE = 32;
constexpr unsigned WARPS = 8;

/* How to find an upright pixel in the stored picture: mirror its position, and then transpose. */
struct Turn {
    unsigned width; /* of the upright picture */
    unsigned height;
    bool mirrors_x;
    bool mirrors_y;
    bool transposes;
};

/* A block moves one square through shared memory, so that it both reads and writes along rows. */
template <unsigned channels>
__global__ void __launch_bounds__(SIDE *WARPS)
    turn_kernel(uint8_t *to, const uint8_t *from, Turn turn)
{
    __shared__ uint8_t square[SIDE][SIDE * channels + 4];
    const unsigned left = blockIdx.x * SIDE;
    const unsigned top = blockIdx.y * SIDE;
    const unsigned width = min(SIDE, turn.width - left);
    const unsigned height = min(SIDE, turn.height - top);
    const size_t x = turn.mirrors_x ? turn.width - left - width : left;
    const size_t y = turn.mirrors_y ? turn.height - top - height : top;
    const size_t pitch = size_t{turn.transposes ? turn.height : turn.width} * channels;

    from += turn.transposes ? x * pitch + y * channels : y * pitch + x * channels;
    for (unsigned row = threadIdx.y; row < (turn.transposes ? width : height); row += WARPS)
        for (unsigned i = threadIdx.x; i < (turn.transposes ? height : width) * channels; i += SIDE)
            square[row][i] = from[row * pitch + i];
    __syncthreads();
    for (unsigned row = threadIdx.y; row < height; row += WARPS) {
        for (unsigned i = threadIdx.x; i < width * channels; i += SIDE) {
            const unsigned across = turn.mirrors_x ? width - 1 - i / channels : i / channels;
            const unsigned down = turn.mirrors_y ? height - 1 - row : row;

            to[(size_t{top + row} * turn.width + left) * channels + i] =
                turn.transposes ? square[across][down * channels + i % channels]
                                : square[down][across * channels + i % channels];
        }
    }
}

__global__ void gather_kernel(gather runs)
{
    for (unsigned i = threadIdx.x; i < runs.sizes[blockIdx.x]; i += blockDim.x)
        runs.to[blockIdx.x * runs.stride + i] = runs.from[blockIdx.x][i];
}

/* Only then does the device reach registered memory at the host's address. */
bool can_register(const backend *backend)
{
    return backend->tuning.pin_bytes != 0;
}

} // namespace

status stream_enter(lane_stream *stream, backend *backend, error *error)
{
    status status = enter_thread(backend, error);

    if (!status && !stream->stream)
        status = check(cudaStreamCreateWithPriority(&stream->stream, cudaStreamNonBlocking,
                                                    stream->is_urgent ? URGENT_PRIORITY : 0),
                       "creating a stream", error);
    if (!status && !stream->done)
        status = check(
            cudaEventCreateWithFlags(&stream->done, cudaEventBlockingSync | cudaEventDisableTiming),
            "creating an event", error);
    return status;
}

void stream_close(lane_stream *stream)
{
    /* What cannot be destroyed belongs to a lost context, which ends with the process. */
    if (stream->done)
        (void)cudaEventDestroy(stream->done);
    if (stream->stream)
        (void)cudaStreamDestroy(stream->stream);
    stream->stream = nullptr;
    stream->done = nullptr;
}

status stream_wait(const lane_stream *stream, error *error)
{
    const uint64_t until = clock_now_ns() + SPIN_NS;
    cudaError_t result = cudaStreamQuery(stream->stream);

    while (result == cudaErrorNotReady && clock_now_ns() < until) {
        /* Each query takes a lock that the scheduling thread needs too. */
        for (const uint64_t next = clock_now_ns() + 4 * NS_PER_US; clock_now_ns() < next;)
            clock_relax();
        result = cudaStreamQuery(stream->stream);
    }
    while (result == cudaErrorNotReady && stream->polls) {
        clock_sleep(POLL_NS);
        result = cudaStreamQuery(stream->stream);
    }
    if (result == cudaErrorNotReady) {
        result = cudaEventRecord(stream->done, stream->stream);
        result = result ? result : cudaEventSynchronize(stream->done);
    }
    return check(result, "decoding JPEG", error);
}

status stream_gather(const lane_stream *stream, const gather *gather, error *error)
{
    void *arguments[] = {const_cast<struct gather *>(gather)};

    return check(cudaLaunchKernel(reinterpret_cast<const void *>(gather_kernel),
                                  dim3(gather->count), dim3(SIDE), arguments, 0, stream->stream),
                 "reading the ends of pictures", error);
}

status stream_turn(const lane_stream *stream, uint8_t *picture, uint8_t *scratch,
                   const image_header *header, error *error)
{
    const unsigned way = header->orientation;
    Turn turn = {header->width, header->height, way == 2 || way == 3 || way == 6 || way == 7,
                 way == 3 || way == 4 || way == 7 || way == 8, way > 4};
    void *arguments[] = {&picture, &scratch, &turn};
    const auto kernel = header->channels == 1 ? turn_kernel<1> : turn_kernel<3>;
    const dim3 blocks((turn.width + SIDE - 1) / SIDE, (turn.height + SIDE - 1) / SIDE);

    if (check(cudaMemcpyAsync(scratch, picture, size_t{turn.width} * turn.height * header->channels,
                              cudaMemcpyDeviceToDevice, stream->stream),
              "copying a picture", error))
        return error_status(error);
    return check(cudaLaunchKernel(reinterpret_cast<const void *>(kernel), blocks, dim3(SIDE, WARPS),
                                  arguments, 0, stream->stream),
                 "turning a picture", error);
}

uint8_t *pinned_allocate(backend *backend, uint64_t size)
{
    uint8_t *device = nullptr;
    void *host = nullptr;
    error unused;

    /* This stalls other threads' launches ten times as long as registering does. */
    if (!can_register(backend))
        return check(cudaMallocHost(&host, size), "cudaMallocHost", &unused)
                   ? nullptr
                   : static_cast<uint8_t *>(host);
    host = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (host == MAP_FAILED)
        return nullptr;
    if (backend->calls->pin(backend, static_cast<uint8_t *>(host), size, &device, &unused)) {
        (void)munmap(host, size);
        return nullptr;
    }
    return static_cast<uint8_t *>(host);
}

void pinned_release(backend *backend, uint8_t *host, uint64_t size)
{
    error unused;

    /* These fail only in a lost context, whose memory ends with the process. */
    if (!can_register(backend))
        (void)cudaFreeHost(host);
    else if (!backend->calls->unpin(backend, host, &unused))
        (void)munmap(host, size);
}
