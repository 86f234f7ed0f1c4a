/* The peer for resident frames: NPP, on eight streams, as one graph so that launches cost little.
 */
#include "tests/bench/npp.cuh"

#include <vector>

namespace
{

constexpr int WIDTH = TENSOR_WIDTH;
constexpr int HEIGHT = TENSOR_HEIGHT;
constexpr size_t PLANE = size_t{WIDTH} * HEIGHT;

/* A stream's scratch, which it uses again for each frame, so that it may stay in the cache. */
struct Scratch {
    uint8_t *rgb;
    uint8_t *small;
    uint8_t *planes;

    bool create()
    {
        TRY(cudaMalloc(&rgb, size_t{3840} * 2160 * 3));
        TRY(cudaMalloc(&small, 3 * PLANE));
        TRY(cudaMalloc(&planes, 3 * PLANE));
        return true;
    }

    bool start(const Context &context, bool by_corners, const uint8_t *frame, Size size,
               float *tensor) const
    {
        const uint8_t *const in[] = {frame, frame + size_t(size.width) * size.height};
        uint8_t *const split[] = {planes, planes + PLANE, planes + 2 * PLANE};

        return npp("NV12ToRGB_709CSC_8u_P2C3R", &in[0], size.width, rgb, 3 * size.width, size,
                   context) &&
               npp_resize(context, 3, by_corners, NPP_LINEAR, rgb, size, small, 3 * WIDTH,
                          {WIDTH, HEIGHT}) &&
               npp("Copy_8u_C3P3R", small, 3 * WIDTH, &split[0], WIDTH, Size{WIDTH, HEIGHT},
                   context) &&
               npp("Scale_8u32f_C1R", planes, WIDTH, tensor, WIDTH * int{sizeof(float)},
                   Size{WIDTH, 3 * HEIGHT}, 0.0F, 1.0F, context);
    }
};

} // namespace

bool npp_is_installed()
{
    return npp_find("Copy_8u_C1R");
}

bool load_npp(member *member, const void *context)
{
    const npp_settings &settings = *static_cast<const npp_settings *>(context);
    const frames *frames = make_frames(settings.quick);
    Streams streams;
    Scratch scratch[STREAMS_MAX] = {};
    Round round;
    uint8_t *in = nullptr;
    float *out = nullptr;

    if (!frames)
        return load_failed("NPP", "its frames cannot be made");
    TRY(cudaMalloc(&in, frames->offsets[frames->count]));
    TRY(cudaMemcpy(in, frames->bytes, frames->offsets[frames->count], cudaMemcpyDefault));
    TRY(cudaMalloc(&out, frames->count * VIDEO_OUT_BYTES));
    for (Scratch &own : scratch)
        if (!own.create())
            return false;
    TRY(cudaDeviceSynchronize());

    const auto start = [&](unsigned i, unsigned stream) {
        return scratch[stream].start(
            streams.contexts[stream], settings.by_corners, in + frames->offsets[i],
            {static_cast<int>(frames->widths[i]), static_cast<int>(frames->heights[i])},
            out + i * 3 * PLANE);
    };
    if (!streams.create() || !round.capture(streams, STREAMS_MAX, frames->count, start) ||
        !round.repeat(member))
        return false;

    std::vector<float> tensors(frames->count * 3 * PLANE);
    TRY(cudaMemcpy(tensors.data(), out, frames->count * VIDEO_OUT_BYTES, cudaMemcpyDefault));
    /* NPP rounds and clamps in its own way. Any mistake here would be ten times as far out. */
    return check_frames(frames, tensors.data(), 5, settings.by_corners);
}
