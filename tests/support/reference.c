#include "tests/support/reference.h"

#include "kernels/pipeline/pipeline.h"
#include "tests/support/random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct cubatch_stats reference_stats(const uint8_t *bytes, uint64_t size)
{
    struct cubatch_stats stats = {.count = size, .min = size ? bytes[0] : 0};

    for (uint64_t i = 0; i < size; i++) {
        stats.min = min_u64(stats.min, bytes[i]);
        stats.max = max_u64(stats.max, bytes[i]);
        stats.sum += bytes[i];
        stats.runs += i == 0 || bytes[i] != bytes[i - 1];
    }
    return stats;
}

bool stats_are_equal(const struct cubatch_stats *a, const struct cubatch_stats *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* Only a plan would otherwise choose the code for cubic and antialias. */
static const struct step_kind *code_of(const struct step_kind *kind,
                                       const struct option_value *options)
{
    return kind->variant ? step_kinds[kind->variant(options)] : kind;
}

static uint8_t *run_step(const struct step_kind *kind, const struct option_value *options,
                         const struct shape shapes[2], const uint8_t *bytes, struct draws draws,
                         void **state)
{
    void *next_state = malloc(kind->state_bytes * shapes[0].size + 1);
    uint8_t *made = malloc(max_u64(shapes[1].size, PARTIAL_WORDS_MAX * sizeof(uint64_t)));
    void *op = malloc(kind->code.op_size);
    uint8_t *workspace = malloc(kind->workspace_bytes ? kind->workspace_bytes(options, shapes) : 1);

    if (made && op && next_state && workspace) {
        struct value in[2] = {value_packed(&shapes[0], (uint8_t *)bytes),
                              value_packed(&shapes[0], (uint8_t *)bytes)};
        struct value out = value_packed(&shapes[1], made);

        in[0].state = *state;
        out.state = next_state;
        out.workspace = workspace;
        out.draws = draws;
        kind->describe(op, options, in, &out);
        kind->code.run_on_cpu(op);
    } else {
        free(made);
        made = NULL;
    }
    free(*state);
    *state = next_state;
    free(workspace);
    free(op);
    return made;
}

void reference_forget(struct reference_memory *memory)
{
    for (unsigned i = 0; i < PIPELINE_STEPS_MAX; i++)
        free(memory->states[i]);
}

uint8_t *reference_run(const char *text, const struct shape *in, const uint8_t *bytes,
                       struct shape *out)
{
    struct reference_memory memory = {0};
    uint8_t *made = reference_run_next(text, in, bytes, out, &memory);

    reference_forget(&memory);
    return made;
}

uint8_t *reference_run_next(const char *text, const struct shape *in, const uint8_t *bytes,
                            struct shape *out, struct reference_memory *memory)
{
    struct pipeline pipeline;
    struct error error;
    uint8_t *made = NULL;
    bool ok = !pipeline_parse(&pipeline, text, &error);

    *out = *in;
    for (unsigned i = 0; ok && i < pipeline.step_count; i++) {
        const struct step_kind *kind = pipeline.steps[i].kind;
        const struct option_value *options = pipeline.options + pipeline.steps[i].first_option;
        struct shape shapes[2] = {*out, *out};
        uint8_t *next = NULL;

        /* The item is the decoded frame already. */
        if (kind == &step_decode_video)
            continue;
        if (kind->spec->fields)
            shapes[1] = shape_make_run(kind->spec->record_format, record_bytes(kind->spec->fields));
        if (!kind->shape || !kind->shape(options, &shapes[0], &shapes[1], &error))
            next = run_step(code_of(kind, options), options, shapes, made ? made : bytes,
                            pipeline_draws(&pipeline, VALUE_OF_STEP + i, memory->seed, 0),
                            &memory->states[i]);
        free(made);
        made = next;
        ok = made != NULL;
        *out = shapes[1];
    }
    /* As in the C API, a record that needs no output has no size. */
    out->size = pipeline.fits_ring_result ? 0 : out->size;
    memory->seed.index++;
    pipeline_clear(&pipeline);
    return made;
}

void copy_rows(uint8_t *to, uint64_t to_pitch, const uint8_t *from, uint64_t from_pitch,
               struct plane plane)
{
    for (uint64_t row = 0; row < plane.rows; row++)
        memcpy(to + row * to_pitch, from + row * from_pitch, plane.row_bytes);
}

static uint32_t random_side(uint64_t *seed, uint32_t side_max)
{
    return 1 + random_below(seed, random_below(seed, 3) ? side_max : 8);
}

struct shape random_image(uint64_t *seed, uint32_t side_max)
{
    const enum format format = (enum format)(FORMAT_GRAY + random_below(seed, FORMAT_I444));
    const uint32_t width = random_side(seed, side_max);
    struct shape shape =
        shape_make(format, width, random_side(seed, side_max), format_infos[format].channels);

    shape.matrix = (uint8_t)random_below(seed, MATRIX_COUNT);
    shape.range = (uint8_t)random_below(seed, RANGE_COUNT);
    return shape;
}

/* It turns and scales the picture, and puts its middle near that of the output. */
static void random_warp(uint64_t *seed, const struct shape *in, uint32_t width, uint32_t height,
                        char *text, size_t size)
{
    const double angle = random_below(seed, 24) * M_PI / 12;
    const double scale = (3 + random_below(seed, 25)) / 10.0;
    const double a = scale * cos(angle);
    const double b = scale * sin(angle);

    (void)snprintf(text, size, "warp=%ux%u:matrix=%.2f/%.2f/%.1f/%.2f/%.2f/%.1f:pad=%u", width,
                   height, a, b, (width - a * in->width - b * in->height) / 2, -b, a,
                   (height + b * in->width - a * in->height) / 2, width % 3 * 99);
}

void random_seeded_step(uint64_t *seed, uint32_t side_max, char *text, size_t size)
{
    static const char *const methods[] = {"linear", "cubic", "nearest"};
    const uint32_t kind = random_below(seed, 7);
    const uint32_t width = random_side(seed, side_max);

    if (kind < 3)
        (void)snprintf(text, size, "random_crop=%ux%u:%s", width, random_side(seed, side_max),
                       methods[kind]);
    else if (kind == 3)
        (void)snprintf(text, size, "random_flip");
    else
        (void)snprintf(text, size, "jitter:brightness=0.%u:contrast=0.%u:saturation=%u:hue=0.%u",
                       width % 10, kind % 4 * 4, width % 3, width % 4);
}

void random_step(uint64_t *seed, const struct shape *in, uint32_t side_max, char *text, size_t size)
{
    static const char *const targets[] = {"rgb", "bgr", "gray"};
    static const char *const methods[] = {"linear", "nearest", "area"};
    const uint32_t kind =
        format_infos[in->format].family == FAMILY_YUV ? 0 : random_below(seed, 15);
    const uint32_t choice = random_below(seed, 3);
    const uint32_t width = random_side(seed, side_max);

    if (kind == 0)
        (void)snprintf(text, size, "convert=%s", targets[choice]);
    else if (kind == 1 && width % 4 == 0)
        (void)snprintf(text, size, "tensor=u8:layout=%s", choice ? "chw" : "hwc");
    else if (kind == 1)
        (void)snprintf(text, size, "tensor=f%s:mean=0.%u%s:std=0.%u%s", choice ? "32" : "16", width,
                       in->channels == 3 ? "/0.456/-1" : "", 1 + random_below(seed, 999),
                       width % 4 == 1 ? ":layout=hwc:scale=0.3" : "");
    else if (kind == 2)
        (void)snprintf(text, size, "crop=%ux%u+%u+%u", (in->width + 1) / 2,
                       (in->height + choice) / (choice + 1), in->width / 2,
                       choice ? in->height / 3 : 0);
    else if (kind == 3)
        (void)snprintf(text, size, "letterbox=%ux%u:pad=%u", width, random_side(seed, side_max),
                       choice);
    else if (kind == 4)
        (void)snprintf(text, size, "blur=%u:sigma=%u", width % 20 | 1, choice);
    else if (kind == 9)
        (void)snprintf(text, size, "flip=%s", (const char *[]){"h", "v", "hv", "none"}[width % 4]);
    else if (kind == 10)
        (void)snprintf(text, size, "mask=-%u/0/%u/%u/%u/-3/2/%u%s", choice, in->width, in->height,
                       width, random_side(seed, side_max), choice ? "" : ":keep");
    else if (kind == 11)
        (void)snprintf(text, size, "rotate=%u", 90 * random_below(seed, 4));
    else if (kind == 12)
        random_warp(seed, in, width, random_side(seed, side_max), text, size);
    else if (kind >= 13)
        (void)snprintf(text, size, "resize=%ux%u:cubic%s", width, random_side(seed, side_max),
                       kind == 13 ? "" : ":antialias");
    else if (kind == 5)
        (void)snprintf(text, size, "%s=%u",
                       (const char *[]){"threshold", "dilate", "erode"}[choice],
                       choice ? 1 + width % 9 : width % 256);
    else
        (void)snprintf(text, size, "resize=%ux%u:%s", width, random_side(seed, side_max),
                       kind == 8 ? "antialias" : methods[choice]);
}
