/* The peer for resident frames: NPP, on eight streams, as one graph so that launches cost little.
 * It is loaded when it is needed, since many toolkits come without it. */
#include "tests/bench/cuda_check.cuh"

#include <dlfcn.h>
#include <string>
#include <vector>

namespace
{

constexpr unsigned STREAMS = 8;
constexpr int LINEAR = 2;
constexpr int WIDTH = TENSOR_WIDTH;
constexpr int HEIGHT = TENSOR_HEIGHT;
constexpr size_t PLANE = size_t{WIDTH} * HEIGHT;

/* NPP's types. */
struct Size {
    int width, height;
};

struct Rect {
    int x, y, width, height;
};

struct Context {
    cudaStream_t stream;
    int device, multiprocessors, threads_a_multiprocessor, threads_a_block;
    size_t shared_bytes_a_block;
    int major, minor;
    unsigned stream_flags;
    int reserved;
};

template <typename Call> bool find(Call &call, const char *library, const char *symbol)
{
    const std::string name = library + (".so." + std::to_string(CUDART_VERSION / 1000));
    void *loaded = dlopen(name.c_str(), RTLD_NOW);

    loaded = loaded ? loaded : dlopen(("/usr/local/cuda/lib64/" + name).c_str(), RTLD_NOW);
    call = reinterpret_cast<Call>(loaded ? dlsym(loaded, symbol) : nullptr);
    return call;
}

struct Npp {
    int (*convert)(const uint8_t *const *, int, uint8_t *, int, Size, Context);
    int (*resize)(const uint8_t *, Size, int, Rect, uint8_t *, int, Rect, double, double, double,
                  double, int, Context);
    int (*resize_by_corners)(const uint8_t *, int, Size, Rect, uint8_t *, int, Size, Rect, int,
                             Context);
    int (*split)(const uint8_t *, int, uint8_t *const *, int, Size, Context);
    int (*scale)(const uint8_t *, int, float *, int, Size, float, float, Context);
    bool by_corners;

    bool load()
    {
        return find(convert, "libnppicc", "nppiNV12ToRGB_709CSC_8u_P2C3R_Ctx") &&
               find(resize, "libnppig", "nppiResizeSqrPixel_8u_C3R_Ctx") &&
               find(resize_by_corners, "libnppig", "nppiResize_8u_C3R_Ctx") &&
               find(split, "libnppidei", "nppiCopy_8u_C3P3R_Ctx") &&
               find(scale, "libnppidei", "nppiScale_8u32f_C1R_Ctx");
    }
};

/* A stream, with scratch that it uses again for each frame, so that it may stay in the cache. */
struct Lane {
    Context context;
    cudaEvent_t done;  /* within the graph */
    cudaEvent_t ended; /* of a whole graph */
    uint8_t *rgb;
    uint8_t *small;
    uint8_t *planes;

    bool create()
    {
        cudaDeviceProp device;

        TRY(cudaGetDeviceProperties(&device, 0));
        context = {nullptr,
                   0,
                   device.multiProcessorCount,
                   device.maxThreadsPerMultiProcessor,
                   device.maxThreadsPerBlock,
                   device.sharedMemPerBlock,
                   device.major,
                   device.minor,
                   cudaStreamNonBlocking,
                   0};
        TRY(cudaStreamCreateWithFlags(&context.stream, cudaStreamNonBlocking));
        TRY(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
        TRY(cudaEventCreateWithFlags(&ended, cudaEventDisableTiming));
        TRY(cudaMalloc(&rgb, size_t{3840} * 2160 * 3));
        TRY(cudaMalloc(&small, 3 * PLANE));
        TRY(cudaMalloc(&planes, 3 * PLANE));
        return true;
    }

    int shrink(const Npp &npp, Size size) const
    {
        const Rect from = {0, 0, size.width, size.height};
        const Rect to = {0, 0, WIDTH, HEIGHT};

        if (npp.by_corners)
            return npp.resize_by_corners(rgb, 3 * size.width, size, from, small, 3 * WIDTH,
                                         {WIDTH, HEIGHT}, to, LINEAR, context);
        return npp.resize(rgb, size, 3 * size.width, from, small, 3 * WIDTH, to,
                          1.0 * WIDTH / size.width, 1.0 * HEIGHT / size.height, 0, 0, LINEAR,
                          context);
    }

    bool start(const Npp &npp, const uint8_t *frame, Size size, float *tensor) const
    {
        const uint8_t *const in[] = {frame, frame + size_t(size.width) * size.height};
        uint8_t *const split[] = {planes, planes + PLANE, planes + 2 * PLANE};

        return (npp.convert(in, size.width, rgb, 3 * size.width, size, context) >= 0 &&
                shrink(npp, size) >= 0 &&
                npp.split(small, 3 * WIDTH, split, WIDTH, {WIDTH, HEIGHT}, context) >= 0 &&
                npp.scale(planes, WIDTH, tensor, WIDTH * sizeof(float), {WIDTH, 3 * HEIGHT}, 0, 1,
                          context) >= 0) ||
               load_failed("NPP", "a call failed");
    }
};

bool capture(const Npp &npp, const Lane *lanes, const frames &frames, const uint8_t *in, float *out,
             cudaGraphExec_t *runnable)
{
    const cudaStream_t first = lanes[0].context.stream;
    cudaGraph_t graph = nullptr;

    TRY(cudaStreamBeginCapture(first, cudaStreamCaptureModeRelaxed));
    TRY(cudaEventRecord(lanes[0].done, first));
    for (unsigned i = 1; i < STREAMS; i++)
        TRY(cudaStreamWaitEvent(lanes[i].context.stream, lanes[0].done));
    /* The shift gives every stream every size. */
    for (unsigned i = 0; i < frames.count; i++)
        if (!lanes[(i + i / 24) % STREAMS].start(
                npp, in + frames.offsets[i],
                {static_cast<int>(frames.widths[i]), static_cast<int>(frames.heights[i])},
                out + i * 3 * PLANE))
            return false;
    for (unsigned i = 1; i < STREAMS; i++) {
        TRY(cudaEventRecord(lanes[i].done, lanes[i].context.stream));
        TRY(cudaStreamWaitEvent(first, lanes[i].done));
    }
    TRY(cudaStreamEndCapture(first, &graph));
    TRY(cudaGraphInstantiateWithFlags(runnable, graph, 0));
    return true;
}

} // namespace

bool npp_is_installed()
{
    return Npp{}.load();
}

bool load_npp(member *member, const void *context)
{
    const npp_settings &settings = *static_cast<const npp_settings *>(context);
    const frames *frames = make_frames(settings.quick);
    Npp npp{};
    Lane lanes[STREAMS] = {};
    cudaGraphExec_t graph = nullptr;
    uint8_t *in = nullptr;
    float *out = nullptr;

    npp.by_corners = settings.by_corners;
    if (!frames || !npp.load())
        return load_failed("NPP", "it or its frames cannot be loaded");
    TRY(cudaMalloc(&in, frames->offsets[frames->count]));
    TRY(cudaMemcpy(in, frames->bytes, frames->offsets[frames->count], cudaMemcpyDefault));
    TRY(cudaMalloc(&out, frames->count * VIDEO_OUT_BYTES));
    for (Lane &lane : lanes)
        if (!lane.create())
            return false;
    TRY(cudaDeviceSynchronize());
    if (!capture(npp, lanes, *frames, in, out, &graph))
        return false;

    /* One is always queued behind the one that runs. */
    for (unsigned i = 0; member_report(member, frames->count); i++) {
        TRY(cudaEventSynchronize(lanes[i % 2].ended));
        TRY(cudaGraphLaunch(graph, lanes[0].context.stream));
        TRY(cudaEventRecord(lanes[i % 2].ended, lanes[0].context.stream));
    }
    TRY(cudaDeviceSynchronize());

    std::vector<float> tensors(frames->count * 3 * PLANE);
    TRY(cudaMemcpy(tensors.data(), out, frames->count * VIDEO_OUT_BYTES, cudaMemcpyDefault));
    /* NPP rounds and clamps in its own way. Any mistake here would be ten times as far out. */
    return check_frames(frames, tensors.data(), 5, npp.by_corners);
}
