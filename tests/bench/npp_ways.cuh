/* The ways in which NPP can do each step's work on one frame. */
#ifndef TESTS_BENCH_NPP_WAYS_CUH
#define TESTS_BENCH_NPP_WAYS_CUH

#include "tests/bench/npp.cuh"

extern "C" {
#include "tests/bench/steps.h"
}

#include <vector>

/* One frame's memory, and the stream for it. */
struct Frame {
    const uint8_t *in;
    uint8_t *out;
    uint8_t *state;
    uint8_t *scratch;    /* the stream's own, as large as an RGB frame */
    const uint8_t *ones; /* bytes that are not 0, for a square window */
    const uint8_t *kept; /* for a mask: a frame with 255 where the samples stay, and else 0 */
    Context context;
};

using Way = std::function<bool(const Frame &)>;

struct Point {
    int x, y;
};

class Ways
{
    static constexpr Size WHOLE = {VIDEO_WIDTH, VIDEO_HEIGHT};
    static constexpr Rect ALL = {0, 0, VIDEO_WIDTH, VIDEO_HEIGHT};
    static constexpr int REPLICATE = 2;
    static constexpr int GREATER = 4;
    static constexpr int TO_NEAREST = 0;

    const timed_step &step;
    const int channels = static_cast<int>(step.in_channels);
    const int pitch = channels * WHOLE.width;
    /* For a step that treats every channel alike, a frame is also a gray one of this size. */
    const Size samples = {pitch, WHOLE.height};
    const Size size = {static_cast<int>(step.width), static_cast<int>(step.height)};
    const int out_pitch = static_cast<int>(step.out_channels) * size.width;

    std::string named(const char *name, const char *ending = "R") const
    {
        return npp_name(name, channels, ending);
    }

    bool convert(const Frame &f) const
    {
        static const int order[] = {2, 1, 0};
        const uint8_t *const planes[] = {f.in, f.in + WHOLE.width * WHOLE.height};

        if (step.format == CUBATCH_NV12)
            return npp("NV12ToRGB_709CSC_8u_P2C3R", &planes[0], WHOLE.width, f.out, out_pitch,
                       WHOLE, f.context);
        if (step.out_channels == step.in_channels)
            return npp("SwapChannels_8u_C3R", f.in, pitch, f.out, pitch, WHOLE, &order[0],
                       f.context);
        return npp(channels == 1 ? "Dup_8u_C1C3R" : "RGBToGray_8u_C3C1R", f.in, pitch, f.out,
                   out_pitch, WHOLE, f.context);
    }

    Way resize(int method, bool by_corners) const
    {
        return [=](const Frame &f) {
            return npp_resize(f.context, channels, by_corners, method, f.in, WHOLE, f.out,
                              out_pitch, size);
        };
    }

    Way letterbox(bool by_corners) const
    {
        const int height = size.width * WHOLE.height / WHOLE.width;
        const int top = (size.height - height) / 2;

        return [=](const Frame &f) {
            const auto pad = [&](int y, int rows) {
                return npp("Set_8u_C1R", uint8_t{114}, f.out + y * out_pitch, out_pitch,
                           Size{out_pitch, rows}, f.context);
            };

            return pad(0, top) && pad(top + height, size.height - top - height) &&
                   npp_resize(f.context, channels, by_corners, NPP_LINEAR, f.in, WHOLE,
                              f.out + top * out_pitch, out_pitch, {size.width, height});
        };
    }

    Way crop(int as_channels) const
    {
        return [=](const Frame &f) {
            return npp(npp_name("Copy", as_channels),
                       f.in + STEP_CROP_Y * pitch + STEP_CROP_X * channels, pitch, f.out, out_pitch,
                       Size{out_pitch / as_channels, size.height}, f.context);
        };
    }

    Way flip(int as_channels) const
    {
        return [=](const Frame &f) {
            return npp(npp_name("Mirror", as_channels), f.in, pitch, f.out, pitch,
                       Size{pitch / as_channels, WHOLE.height}, step.argument, f.context);
        };
    }

    std::vector<Way> rotations() const
    {
        return {[=](const Frame &f) {
                    return npp(named("Rotate"), f.in, WHOLE, pitch, ALL, f.out, out_pitch,
                               Rect{0, 0, size.width, size.height}, -90.0, size.width - 1.0, 0.0,
                               NPP_NEAREST, f.context);
                },
                [=](const Frame &f) {
                    return npp(named("Mirror"), f.in, pitch, f.scratch, pitch, WHOLE, 0,
                               f.context) &&
                           npp(named("Transpose"), f.scratch, pitch, f.out, out_pitch, WHOLE,
                               f.context);
                }};
    }

    bool warp(const Frame &f) const
    {
        static const double matrix[2][3] = STEP_WARP_MATRIX;

        return npp(named("WarpAffine"), f.in, WHOLE, pitch, ALL, f.out, pitch, ALL, &matrix[0],
                   NPP_LINEAR, f.context);
    }

    /* `rest` is what lies between the region and the border's type. */
    template <typename... Rest> bool window(const Frame &f, const char *name, Rest... rest) const
    {
        return npp(named(name), f.in, pitch, WHOLE, Point{0, 0}, f.out, pitch, WHOLE, rest...,
                   REPLICATE, f.context);
    }

    std::vector<Way> extremes(const std::string &morphology, const char *filter) const
    {
        const Size square = {step.argument, step.argument};
        const Point middle = {step.argument / 2, step.argument / 2};
        std::vector<Way> ways = {[=](const Frame &f) {
                                     return window(f, (morphology + "Border").c_str(), f.ones,
                                                   square, middle);
                                 },
                                 [=](const Frame &f) { return window(f, filter, square, middle); }};

        if (step.argument == 3)
            ways.push_back(
                [=](const Frame &f) { return window(f, (morphology + "3x3Border").c_str()); });
        return ways;
    }

    std::vector<Way> thresholds() const
    {
        const auto level = static_cast<uint8_t>(step.argument);

        return {[=](const Frame &f) {
                    return npp("CompareC_8u_C1R", f.in, pitch, level, f.out, pitch, samples,
                               GREATER, f.context);
                },
                [=](const Frame &f) {
                    return npp("Threshold_LTValGTVal_8u_C1R", f.in, pitch, f.out, pitch, samples,
                               level, uint8_t{0}, level, uint8_t{UINT8_MAX}, f.context);
                }};
    }

    bool combine(const Frame &f, const char *name, const uint8_t *other) const
    {
        return npp(name, f.in, pitch, other, pitch, f.out, pitch, samples, f.context);
    }

    /* Like the step, it keeps a copy of the frame, so that the frame's memory can be used again. */
    bool diff(const Frame &f) const
    {
        return combine(f, "AbsDiff_8u_C1R", f.state) &&
               npp("Copy_8u_C1R", f.in, pitch, f.state, pitch, samples, f.context);
    }

    bool background(const Frame &f) const
    {
        const int state_pitch = pitch * int{sizeof(float)};

        return npp("AddWeighted_8u32f_C1IR", f.in, pitch, f.state, state_pitch, samples,
                   static_cast<float>(STEP_ALPHA), f.context) &&
               npp("Convert_32f8u_C1R", f.state, state_pitch, f.scratch, pitch, samples, TO_NEAREST,
                   f.context) &&
               combine(f, "AbsDiff_8u_C1R", f.scratch);
    }

    bool tensor(const Frame &f) const
    {
        const int plane = WHOLE.width * WHOLE.height;
        uint8_t *const planes[] = {f.scratch, f.scratch + plane, f.scratch + 2 * plane};

        return (channels == 1 ||
                npp("Copy_8u_C3P3R", f.in, pitch, &planes[0], WHOLE.width, WHOLE, f.context)) &&
               npp("Scale_8u32f_C1R", channels == 1 ? f.in : f.scratch, WHOLE.width, f.out,
                   WHOLE.width * int{sizeof(float)}, Size{WHOLE.width, channels * WHOLE.height},
                   0.0F, 1.0F, f.context);
    }

    Way by(bool (Ways::*call)(const Frame &) const) const
    {
        return [=](const Frame &f) { return (this->*call)(f); };
    }

  public:
    explicit Ways(const timed_step &timed) : step(timed)
    {
    }

    /* They use this object. */
    std::vector<Way> list() const
    {
        switch (step.task) {
        case TASK_CONVERT:
            return {by(&Ways::convert)};
        case TASK_NEAREST:
            return {resize(NPP_NEAREST, false), resize(NPP_NEAREST, true)};
        case TASK_LINEAR:
            return {resize(NPP_LINEAR, false), resize(NPP_LINEAR, true)};
        case TASK_CUBIC:
            return {resize(NPP_CUBIC, false), resize(NPP_CUBIC, true)};
        case TASK_AREA:
            return {resize(NPP_AREA, false), resize(NPP_AREA, true)};
        case TASK_LETTERBOX:
            return {letterbox(false), letterbox(true)};
        case TASK_CROP:
            return {crop(1), crop(channels)};
        case TASK_FLIP:
            return {flip(channels), flip(step.argument ? channels : 1)};
        case TASK_ROTATE:
            return rotations();
        case TASK_WARP:
            return {by(&Ways::warp)};
        case TASK_MASK:
            return {[=](const Frame &f) { return combine(f, "And_8u_C1R", f.kept); }};
        case TASK_BLUR:
            /* These are NPP's codes for the sizes 5 and 15. */
            return {[=](const Frame &f) {
                return window(f, "FilterGaussBorder", step.argument == 5 ? 201 : 800);
            }};
        case TASK_DILATE:
            return extremes("Dilate", "FilterMaxBorder");
        case TASK_ERODE:
            return extremes("Erode", "FilterMinBorder");
        case TASK_THRESHOLD:
            return thresholds();
        case TASK_DIFF:
            return {by(&Ways::diff)};
        case TASK_BACKGROUND:
            return {by(&Ways::background)};
        case TASK_TENSOR:
            return {by(&Ways::tensor)};
        default:
            return {};
        }
    }
};

#endif
