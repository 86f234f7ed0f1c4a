/* A session's stream, and its CUDA graphs. ONNX Runtime can capture graphs too, but those belong to
 * one thread, cannot be destroyed, and must be asked for before it is known that they work. */
#include "kernels/backend/cuda/cuda.cuh"

extern "C" {
#include "kernels/engines/onnx/stream.h"
#include "proto/util/clock.h"
}

#include <cstdlib>
#include <ctime>
#include <cuda_fp16.h>

namespace
{

constexpr unsigned THREADS = 256;
constexpr unsigned BLOCKS_MAX = 4096;

/* A thread wakes late from a sleep, so it polls for a short time around the expected end. */
constexpr uint64_t POLL_BEFORE_NS = 300 * NS_PER_US;
constexpr uint64_t POLL_AFTER_NS = 200 * NS_PER_US;

__device__ bool are_vectors(const uint8_t *item, uint64_t row_bytes)
{
    return (reinterpret_cast<uintptr_t>(item) | row_bytes) % sizeof(uint4) == 0;
}

/* The blocks of one row call `work` for each index below `count`. */
template <typename Work> __device__ void for_each(uint64_t count, Work work)
{
    for (uint64_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS)
        work(i);
}

/* A NULL `from` stands for zeros. */
template <typename Word> __device__ void copy_words(uint8_t *to, const uint8_t *from, uint64_t size)
{
    for_each(size / sizeof(Word), [=](uint64_t i) {
        reinterpret_cast<Word *>(to)[i] = from ? reinterpret_cast<const Word *>(from)[i] : Word{};
    });
}

__device__ void convert_to_half(uint8_t *to, const uint8_t *from, uint64_t size)
{
    struct alignas(8) Halves {
        __half2 low;
        __half2 high;
    };

    if (are_vectors(from, 2 * size))
        for_each(size / sizeof(Halves), [=](uint64_t i) {
            const float4 four = reinterpret_cast<const float4 *>(from)[i];

            reinterpret_cast<Halves *>(to)[i] = {__floats2half2_rn(four.x, four.y),
                                                 __floats2half2_rn(four.z, four.w)};
        });
    else
        for_each(size / sizeof(__half), [=](uint64_t i) {
            reinterpret_cast<__half *>(to)[i] =
                __float2half_rn(reinterpret_cast<const float *>(from)[i]);
        });
}

__global__ void __launch_bounds__(THREADS) gather_kernel(batch_rows rows)
{
    for (uint64_t row = blockIdx.y; row < rows.row_count; row += gridDim.y) {
        const uint8_t *from = batch_rows_item(&rows, row);
        uint8_t *to = rows.batch + row * rows.row_bytes;

        if (from && rows.conversion == CONVERSION_TO_HALF)
            convert_to_half(to, from, rows.row_bytes);
        else if (from && rows.conversion == CONVERSION_TO_BOOL)
            for_each(rows.row_bytes, [=](uint64_t i) { to[i] = from[i] != 0; });
        else if (are_vectors(from, rows.row_bytes))
            copy_words<uint4>(to, from, rows.row_bytes);
        else
            copy_words<uint8_t>(to, from, rows.row_bytes);
    }
}

__global__ void __launch_bounds__(THREADS) scatter_kernel(batch_rows rows)
{
    uint8_t *to = batch_rows_item(&rows, blockIdx.y);
    const uint8_t *from = rows.batch + blockIdx.y * rows.row_bytes;

    if (to && are_vectors(to, rows.row_bytes) && are_vectors(from, 0))
        copy_words<uint4>(to, from, rows.row_bytes);
    else if (to)
        copy_words<uint8_t>(to, from, rows.row_bytes);
}

cudaStream_t handle_of(const stream *stream)
{
    return static_cast<cudaStream_t>(stream->handle);
}

status move_rows(void (*kernel)(batch_rows), stream *stream, const batch_rows *rows, error *error)
{
    const unsigned height = static_cast<unsigned>(min_u64(rows->row_count, BATCH_ROWS_ITEMS));
    const uint64_t width = count_tiles(rows->row_bytes, THREADS * sizeof(uint4));
    const dim3 blocks(static_cast<unsigned>(min_u64(width, BLOCKS_MAX / height)), height);
    void *arguments[] = {const_cast<batch_rows *>(rows)};

    return check(cudaLaunchKernel(reinterpret_cast<const void *>(kernel), blocks, dim3(THREADS),
                                  arguments, 0, handle_of(stream)),
                 "moving a model's batch", error);
}

status gather(stream *stream, const batch_rows *rows, error *error)
{
    return move_rows(gather_kernel, stream, rows, error);
}

status scatter(stream *stream, const batch_rows *rows, error *error)
{
    return move_rows(scatter_kernel, stream, rows, error);
}

status enter(stream *stream, error *error)
{
    status status = enter_thread(stream->backend, error);

    stream->device = cuda_of(stream->backend).device;
    if (!status && !stream->handle) {
        cudaStream_t made = nullptr;

        status = check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "creating a stream",
                       error);
        stream->handle = status ? nullptr : made;
    }
    if (!status && !stream->event) {
        cudaEvent_t made = nullptr;

        status =
            check(cudaEventCreateWithFlags(&made, cudaEventBlockingSync | cudaEventDisableTiming),
                  "creating an event", error);
        stream->event = status ? nullptr : made;
    }
    return status;
}

/* What cannot be destroyed belongs to a lost context, which ends with the process. */
void close_stream(stream *stream)
{
    if (stream->event)
        (void)cudaEventDestroy(static_cast<cudaEvent_t>(stream->event));
    if (stream->handle) {
        (void)cudaStreamDestroy(handle_of(stream));
#if CUDART_VERSION >= 11040
        /* The driver keeps what the graphs' own nodes have allocated. */
        (void)cudaDeviceGraphMemTrim(stream->device);
#endif
    }
    (void)cudaGetLastError();
}

status allocate(stream *stream, uint64_t size, uint8_t **memory, error *error)
{
    if (stream->is_capturing &&
        check(set_capture_mode(cudaStreamCaptureModeRelaxed), "relaxing the capture", error))
        return error_status(error);

    const status status = stream->backend->calls->allocate(stream->backend, size, memory, error);

    /* The same call has just worked, so this one works too. */
    if (stream->is_capturing)
        (void)set_capture_mode(cudaStreamCaptureModeThreadLocal);
    return status;
}

status wait_for_stream(stream *stream, uint64_t soonest_ns, error *error)
{
    const cudaEvent_t event = static_cast<cudaEvent_t>(stream->event);
    const uint64_t now_ns = clock_now_ns();
    const bool sleeps = soonest_ns > now_ns + POLL_BEFORE_NS;

    if (sleeps)
        clock_sleep(min_u64(soonest_ns - now_ns - POLL_BEFORE_NS, NS_PER_S));

    const uint64_t until_ns = clock_now_ns() + (soonest_ns ? POLL_BEFORE_NS : 0) + POLL_AFTER_NS;
    cudaError_t result = cudaStreamQuery(handle_of(stream));
    stream->has_overslept = sleeps && result == cudaSuccess;
    while (result == cudaErrorNotReady && clock_now_ns() < until_ns) {
        /* Each query takes a lock that the scheduling thread needs too. */
        for (const uint64_t next_ns = clock_now_ns() + 4 * NS_PER_US; clock_now_ns() < next_ns;)
            clock_relax();
        result = cudaStreamQuery(handle_of(stream));
    }
    if (result == cudaErrorNotReady) {
        result = cudaEventRecord(event, handle_of(stream));
        result = result ? result : cudaEventSynchronize(event);
    }
    return check(result, "running a model", error);
}

/* The capturing thread leaves the relaxed mode. Work that ONNX Runtime does outside the stream then
 * fails the capture, where it would otherwise be missing from the graph. */
bool begin_capture(stream *stream)
{
    error unused;

    stream->is_capturing =
        !check(set_capture_mode(cudaStreamCaptureModeThreadLocal), "", &unused) &&
        !check(cudaStreamBeginCapture(handle_of(stream), cudaStreamCaptureModeThreadLocal), "",
               &unused);
    return stream->is_capturing;
}

bool is_on_device(const void *address)
{
    cudaPointerAttributes attributes = {};

    return cudaPointerGetAttributes(&attributes, address) == cudaSuccess &&
           attributes.type == cudaMemoryTypeDevice;
}

/* Whatever a node would use on the host is gone by the time that the graph runs. */
bool stays_on_device(cudaGraphNode_t node)
{
    cudaGraphNodeType type = cudaGraphNodeTypeHost;
    cudaMemcpy3DParms copy = {};

    if (cudaGraphNodeGetType(node, &type) != cudaSuccess)
        return false;
    if (type == cudaGraphNodeTypeMemcpy)
        return cudaGraphMemcpyNodeGetParams(node, &copy) == cudaSuccess &&
               is_on_device(copy.srcPtr.ptr) && is_on_device(copy.dstPtr.ptr);
#if CUDART_VERSION >= 11040
    /* In a graph, cuBLAS takes its workspace with nodes that allocate and free. */
    if (type == cudaGraphNodeTypeMemAlloc || type == cudaGraphNodeTypeMemFree)
        return true;
#endif
    return type == cudaGraphNodeTypeKernel || type == cudaGraphNodeTypeMemset ||
           type == cudaGraphNodeTypeEmpty;
}

bool can_replay(cudaGraph_t captured)
{
    size_t count = 0;

    if (cudaGraphGetNodes(captured, nullptr, &count) != cudaSuccess || !count)
        return false;

    auto *nodes = static_cast<cudaGraphNode_t *>(calloc(count, sizeof(cudaGraphNode_t)));
    bool can = nodes && cudaGraphGetNodes(captured, nodes, &count) == cudaSuccess;
    for (size_t i = 0; i < count && can; i++)
        can = stays_on_device(nodes[i]);
    free(nodes);
    return can;
}

void destroy(graph *graph)
{
    /* This fails only in a lost context. */
    (void)cudaGraphExecDestroy(reinterpret_cast<cudaGraphExec_t>(graph));
}

graph *end_capture(stream *stream)
{
    cudaGraph_t captured = nullptr;
    cudaGraphExec_t ready = nullptr;
    const bool has_ended = cudaStreamEndCapture(handle_of(stream), &captured) == cudaSuccess;

    stream->is_capturing = false;
    if (has_ended && set_capture_mode(cudaStreamCaptureModeRelaxed) == cudaSuccess &&
        can_replay(captured) &&
        cudaGraphInstantiate(&ready, captured, nullptr, nullptr, 0) != cudaSuccess)
        ready = nullptr;
    if (has_ended)
        (void)cudaGraphDestroy(captured);
    /* Any error that matters is sticky, and so comes back from the next call. */
    (void)cudaGetLastError();
    return reinterpret_cast<graph *>(ready);
}

status launch_graph(stream *stream, graph *graph, error *error)
{
    return check(cudaGraphLaunch(reinterpret_cast<cudaGraphExec_t>(graph), handle_of(stream)),
                 "launching a model", error);
}

} // namespace

const stream_calls cuda_stream_calls = {enter,        close_stream,    allocate,      gather,
                                        scatter,      wait_for_stream, begin_capture, end_capture,
                                        launch_graph, destroy};
