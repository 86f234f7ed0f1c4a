#include "tests/bench/loads.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Not a divisor of any piece's or frame's size, so that no two of those are alike. */
#define PERIOD_BYTES (5 * MIB + 3)
#define BAND_BYTES (64 * KIB)

bool load_failed(const char *what, const char *cause)
{
    (void)fprintf(stderr, "cubatch-bench: %s: %s\n", what, cause);
    return false;
}

void make_small_items(const struct member *member, unsigned depth, uint8_t *items,
                      struct cubatch_stats *expected)
{
    uint64_t seed = member_index(member);

    for (unsigned i = 0; i < depth; i++, items += SMALL_BYTES) {
        random_fill_runs(&seed, items, SMALL_BYTES);
        expected[i] = reference_stats(items, SMALL_BYTES);
    }
}

static void repeat_period(uint8_t *bytes, uint64_t size)
{
    for (uint64_t at = PERIOD_BYTES; at < size; at += PERIOD_BYTES)
        memcpy(bytes + at, bytes, min_u64(PERIOD_BYTES, size - at));
}

void make_long_bytes(uint8_t *bytes, uint64_t size)
{
    uint64_t seed = 1;

    for (uint64_t at = 0; at < min_u64(size, PERIOD_BYTES); at += BAND_BYTES)
        random_fill_runs(&seed, bytes + at, min_u64(BAND_BYTES, size - at));
    repeat_period(bytes, size);
}

bool expect_record(const char *pipeline, const struct shape *in, const uint8_t *bytes,
                   struct cubatch_stats *expected)
{
    struct shape out;
    uint8_t *record = reference_run(pipeline, in, bytes, &out);

    if (!record)
        return load_failed("the reference", "out of memory");
    memcpy(expected, record, sizeof *expected);
    free(record);
    return true;
}

bool expect_stats(const uint8_t *bytes, uint64_t size, struct cubatch_stats *expected)
{
    return expect_record("stats", &(struct shape){.size = size}, bytes, expected);
}

const struct items *make_items(uint64_t size, bool ragged)
{
    static struct items items;
    const uint32_t doublings = (uint32_t)__builtin_ctzll(size / 16);
    uint64_t seed = 3;

    if (items.bytes)
        return &items;
    items.bytes = malloc(size);
    if (!items.bytes)
        return NULL;
    make_long_bytes(items.bytes, size);
    for (uint64_t at = 0; at < size && items.count < DEPTH_MAX;) {
        const uint32_t least = 1U << random_below(&seed, doublings);
        const uint64_t extremes[] = {1, size / 16};
        const uint64_t wanted = !ragged           ? size
                                : items.count < 2 ? extremes[items.count]
                                                  : least + random_below(&seed, least);
        const uint64_t length = min_u64(wanted, size - at);

        if (!expect_stats(items.bytes + at, length, &items.expected[items.count]))
            return NULL;
        items.offsets[++items.count] = at += length;
    }
    return items.offsets[items.count] == size ? &items : NULL;
}

static struct shape shape_of_frame(const struct frames *frames, unsigned index)
{
    struct shape shape = shape_make(FORMAT_NV12, frames->widths[index], frames->heights[index], 3);

    shape.matrix = MATRIX_BT709;
    return shape;
}

const struct frames *make_frames(bool quick)
{
    static const uint32_t sides[][2] = {{640, 360},   {848, 480},   {1280, 720},
                                        {1920, 1080}, {2560, 1440}, {3840, 2160}};
    static struct frames frames;
    uint64_t seed = 4;

    if (frames.bytes)
        return &frames;
    frames.count = quick ? 6 : FRAMES_MAX;
    for (unsigned i = 0; i < frames.count; i++) {
        frames.widths[i] = sides[i % 6][0];
        frames.heights[i] = sides[i % 6][1];
        frames.offsets[i + 1] = frames.offsets[i] + shape_of_frame(&frames, i).size;
    }
    frames.bytes = malloc(frames.offsets[frames.count]);
    if (!frames.bytes)
        return NULL;
    random_fill(&seed, frames.bytes, PERIOD_BYTES);
    repeat_period(frames.bytes, frames.offsets[frames.count]);
    return &frames;
}

/* The tensor of a resize that lines up the pixels' corners, for free(); or NULL. */
static void *tensor_by_corners(const struct shape *in, const uint8_t *frame)
{
    struct shape out;
    uint8_t *rgb = reference_run("convert=rgb", in, frame, &out);
    float *tensor = rgb ? calloc(1, VIDEO_OUT_BYTES) : NULL;

    for (size_t at = 0; tensor && at < VIDEO_OUT_BYTES / sizeof *tensor; at++) {
        const size_t row = at / TENSOR_WIDTH;
        const double x = (double)(at % TENSOR_WIDTH) * in->width / TENSOR_WIDTH;
        const double y = (double)(row % TENSOR_HEIGHT) * in->height / TENSOR_HEIGHT;

        for (size_t tap = 0; tap < 4; tap++) {
            const size_t across = (size_t)x + tap % 2;
            const size_t down = (size_t)y + tap / 2;
            const size_t pixel =
                min_u64(down, in->height - 1) * in->width + min_u64(across, in->width - 1);
            const uint8_t sample = rgb[3 * pixel + row / TENSOR_HEIGHT];

            tensor[at] += (float)((1 - fabs(x - (double)across)) * (1 - fabs(y - (double)down)) *
                                  sample / 255);
        }
    }
    free(rgb);
    return tensor;
}

bool check_frames(const struct frames *frames, const float *tensors, double levels, bool by_corners)
{
    const size_t samples = VIDEO_OUT_BYTES / sizeof(float);

    for (unsigned i = 0; i < frames->count; i += 5) {
        const struct shape in = shape_of_frame(frames, i);
        struct shape out;
        const uint8_t *frame = frames->bytes + frames->offsets[i];
        void *made = by_corners ? tensor_by_corners(&in, frame)
                                : reference_run(VIDEO_PIPELINE, &in, frame, &out);
        const float *expected = made;
        double error = made ? 0 : NAN;
        char cause[96];

        for (size_t at = 0; made && at < samples; at++)
            error += fabs((double)tensors[i * samples + at] - expected[at]) * 255 / (double)samples;
        free(made);
        (void)snprintf(cause, sizeof cause, "the tensor of %ux%u is %g levels from the CPU's",
                       in.width, in.height, error);
        if (!(error <= levels))
            return load_failed("a resident frame", cause);
    }
    return true;
}
