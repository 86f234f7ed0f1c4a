#include "tests/bench/steps.h"

#include "kernels/pipeline/pipeline.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FRAMES_IN_FLIGHT_MAX 512U

enum {
    ON_GRAY = 1 << FORMAT_GRAY,
    ON_RGB = 1 << FORMAT_RGB,
    ON_NV12 = 1 << FORMAT_NV12,
    ON_BOTH = ON_GRAY | ON_RGB,
};

static const struct row {
    const char *name;
    const char *text;
    unsigned formats;
    enum npp_task task;
    int argument;
    double unread; /* the share of the input that the step can leave out */
} rows[] = {
    {"to_gray", "convert=gray", ON_RGB, TASK_CONVERT, 0, 0},
    {"to_bgr", "convert=bgr", ON_RGB, TASK_CONVERT, 0, 0},
    {"to_rgb", "convert=rgb", ON_GRAY | ON_NV12, TASK_CONVERT, 0, 0},
    {"nearest", "resize=608x342:nearest", ON_BOTH, TASK_NEAREST, 0, 1 - 342.0 / 1080},
    {"linear", "resize=608x342", ON_BOTH, TASK_LINEAR, 0, 1 - 684.0 / 1080},
    {"cubic", "resize=608x342:cubic", ON_BOTH, TASK_CUBIC, 0, 0},
    {"area", "resize=640x360:area", ON_BOTH, TASK_AREA, 0, 0},
    {"antialias", "resize=608x342:antialias", ON_BOTH, TASK_NONE, 0, 0},
    {"letterbox", "letterbox=608x608", ON_BOTH, TASK_LETTERBOX, 0, 1 - 684.0 / 1080},
    {"crop", "crop=1280x720+321+180", ON_BOTH, TASK_CROP, 0, 5.0 / 9},
    {"flip_h", "flip=h", ON_BOTH, TASK_FLIP, 1, 0},
    {"flip_v", "flip=v", ON_BOTH, TASK_FLIP, 0, 0},
    {"rotate", "rotate=90", ON_BOTH, TASK_ROTATE, 0, 0},
    {"warp", "warp=1920x1080:matrix=1.2803/0.2257/-391/-0.2257/1.2803/65", ON_BOTH, TASK_WARP, 0,
     1 - 1 / 1.69},
    {"mask", "mask=0/0/700/0/900/400/100/600", ON_BOTH, TASK_MASK, 0, 0},
    {"blur5", "blur=5", ON_BOTH, TASK_BLUR, 5, 0},
    {"blur15", "blur=15", ON_BOTH, TASK_BLUR, 15, 0},
    {"dilate3", "dilate=3", ON_BOTH, TASK_DILATE, 3, 0},
    {"dilate15", "dilate=15", ON_BOTH, TASK_DILATE, 15, 0},
    {"erode3", "erode=3", ON_BOTH, TASK_ERODE, 3, 0},
    {"threshold", "threshold=100", ON_BOTH, TASK_THRESHOLD, 100, 0},
    {"diff", "diff", ON_BOTH, TASK_DIFF, 0, 0},
    {"background", "background=0.05", ON_BOTH, TASK_BACKGROUND, 0, 0},
    {"tensor", "tensor", ON_BOTH, TASK_TENSOR, 0, 0},
};

uint64_t steps_buffer_bytes(bool quick)
{
    return (quick ? 4 : 160) * STEPS_PATTERN_BYTES;
}

/* Waves with some noise. NPP's filters differ from cubatch's, and on noise alone their results
 * could not be compared. */
const uint8_t *steps_pattern(void)
{
    static uint8_t bytes[STEPS_PATTERN_BYTES];
    static bool is_made;
    uint8_t across[VIDEO_WIDTH];
    uint64_t seed = 1;

    if (is_made)
        return bytes;
    for (unsigned x = 0; x < VIDEO_WIDTH; x++)
        across[x] = (uint8_t)(60 + 60 * sin(x * 6 * M_PI / VIDEO_WIDTH));
    random_fill(&seed, bytes, sizeof bytes);
    for (size_t y = 0; y < sizeof bytes / VIDEO_WIDTH; y++) {
        const uint8_t down = (uint8_t)(55 + 55 * sin((double)y / 75));
        uint8_t *row = bytes + y * VIDEO_WIDTH;

        for (unsigned x = 0; x < VIDEO_WIDTH; x++)
            row[x] = (uint8_t)(across[x] + down + row[x] % 16);
    }
    is_made = true;
    return bytes;
}

static struct shape input_of(enum format format)
{
    struct shape in = shape_make(format, VIDEO_WIDTH, VIDEO_HEIGHT, format_infos[format].channels);

    in.matrix = MATRIX_BT709;
    return in;
}

static bool describe(struct timed_step *step, const struct row *row, enum format format, bool quick)
{
    const struct shape in = input_of(format);
    struct shape out = in;
    struct pipeline pipeline;
    struct error error;

    if (pipeline_parse(&pipeline, row->text, &error))
        return load_failed(row->text, error.message);

    const struct step_kind *kind = pipeline.steps->kind;
    const bool fits = !kind->shape(pipeline.options, &in, &out, &error);
    pipeline_clear(&pipeline);
    *step = (struct timed_step){.text = row->text,
                                .task = row->task,
                                .argument = row->argument,
                                .format = (int)format,
                                .in_channels = in.channels,
                                .out_channels = out.channels,
                                .width = out.width,
                                .height = out.height,
                                .in_bytes = in.size,
                                .out_bytes = out.size,
                                .state_bytes = kind->state_bytes * in.size,
                                .quick = quick};
    (void)snprintf(step->name, sizeof step->name, "%s_%s", row->name, format_infos[format].name);
    step->moved_bytes =
        (uint64_t)((double)in.size * (1 - row->unread)) + out.size + 2 * step->state_bytes;
    step->frames = (unsigned)min_u64(steps_buffer_bytes(quick) /
                                         max_u64(max_u64(in.size, out.size), step->state_bytes),
                                     quick ? 2 : FRAMES_IN_FLIGHT_MAX);
    return fits || load_failed(row->text, error.message);
}

unsigned steps_list(struct timed_step steps[TRIALS_MAX], bool quick)
{
    static const enum format formats[] = {FORMAT_GRAY, FORMAT_RGB, FORMAT_NV12};
    unsigned count = 0;

    static_assert(2 * sizeof rows / sizeof *rows <= TRIALS_MAX, "two formats for each");
    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++)
        for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
            if (row->formats >> formats[i] & 1 &&
                !describe(&steps[count++], row, formats[i], quick))
                return 0;
    return count;
}

bool steps_make_mask(const struct timed_step *step, uint8_t *mask)
{
    const struct shape in = input_of((enum format)step->format);
    struct shape out;
    uint8_t *made = reference_run(step->text, &in, memset(mask, UINT8_MAX, in.size), &out);

    if (!made)
        return load_failed(step->name, "out of memory");
    memcpy(mask, made, in.size);
    free(made);
    return true;
}

static double mean_error(const struct timed_step *step, const uint8_t *made, const uint8_t *right)
{
    const uint64_t count = (uint64_t)step->width * step->height * step->out_channels;
    double total = 0;

    for (uint64_t i = 0; i < count; i++)
        total +=
            count == step->out_bytes
                ? abs(made[i] - right[i])
                : UINT8_MAX * fabs((double)((const float *)made)[i] - ((const float *)right)[i]);
    return total / (double)count;
}

bool steps_check(const struct timed_step *step, const uint8_t *made, double levels)
{
    static const struct timed_step *known;
    static uint8_t *right;
    const struct shape in = input_of((enum format)step->format);
    struct reference_memory memory = {0};
    struct shape out;
    char text[64];

    if (known != step) {
        free(right);
        if (step->state_bytes)
            free(reference_run_next(step->text, &in, steps_pattern() + in.size, &out, &memory));
        right = reference_run_next(step->text, &in, steps_pattern(), &out, &memory);
        reference_forget(&memory);
        known = step;
    }
    if (!right)
        return load_failed(step->name, "out of memory");

    const double error = memcmp(made, right, step->out_bytes) ? mean_error(step, made, right) : 0;
    (void)snprintf(text, sizeof text, "it is %g levels from the CPU's result", error);
    return error <= levels || load_failed(step->name, text);
}
