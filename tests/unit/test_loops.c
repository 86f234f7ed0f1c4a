/* The CPU's row loops against the arithmetic of single pixels, which is what the GPU runs. */
#include "kernels/pipeline/pipeline.h"
#include "kernels/steps/image/convert.h"
#include "kernels/steps/image/resize.h"
#include "kernels/steps/image/window.h"
#include "kernels/steps/reduce/bbox.h"
#include "tests/support/check.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <stdio.h>

/* Long enough for three strips of each kind. */
#define LONG_SIDE 2200U

static uint8_t window_sample(const struct window_op *op, uint32_t x, uint32_t y, uint32_t channel)
{
    const struct window_parameters *window = &op->parameters;
    uint32_t total = window_start(window->operation);

    for (uint32_t across = 0; across < window->side; across++) {
        const uint32_t from = window_source(window, x, across, op->pixels.width / op->channels);
        uint32_t column = window_start(window->operation);

        for (uint32_t down = 0; down < window->side; down++)
            column = window_add(window->operation, column,
                                sample_in(&op->pixels, from * op->channels + channel,
                                          window_source(window, y, down, op->pixels.height)),
                                window_weight(window, down));
        total = window_add(window->operation, total, column, window_weight(window, across));
    }
    return window_finish(window->operation, total);
}

static void run_pixel(const struct step_kind *kind, const void *op, uint32_t x, uint32_t y)
{
    const struct pixel_op *pixels = op;
    const struct window_op *window = op;

    if (kind == &step_convert)
        convert_pixel(op, x, y);
    else if (kind == &step_resize)
        resize_pixel(op, x, y);
    else if (kind != &step_bbox)
        for (uint32_t channel = 0; channel < window->channels; channel++)
            *sample_out(pixels, x * window->channels + channel, y) =
                window_sample(window, x, y, channel);
    else if (sample_in(pixels, x, y))
        bbox_add_pixel((void *)pixels->out, x, y);
}

static void check(const char *text, const struct shape *in, uint8_t *bytes)
{
    struct pipeline pipeline;
    struct error error;
    struct shape out;

    uint8_t *made = required(reference_run(text, in, bytes, &out));
    assert_int_equal(pipeline_parse(&pipeline, text, &error), STATUS_OK);

    const struct step_kind *kind = pipeline.steps[0].kind;
    const struct shape *walked = kind->partial_words ? in : &out;
    const size_t size = kind->partial_words ? kind->partial_words * sizeof(uint64_t) : out.size;
    uint8_t *expected = required(calloc(size, 1));
    void *op = required(malloc(kind->code.op_size));
    const struct value from = value_packed(in, bytes);
    const struct value to = value_packed(&out, expected);

    kind->describe(op, pipeline.options, &from, &to);
    for (uint32_t y = 0; y < walked->height; y++)
        for (uint32_t x = 0; x < walked->width; x++)
            run_pixel(kind, op, x, y);
    if (memcmp(made, expected, size) != 0)
        fail_msg("%s is wrong on %s %ux%u", text, format_infos[in->format].name, in->width,
                 in->height);
    pipeline_clear(&pipeline);
    free(op);
    free(expected);
    free(made);
}

static void check_random(uint64_t *seed, const char *text, struct shape in)
{
    uint8_t *bytes = required(malloc(in.size));

    random_fill(seed, bytes, in.size);
    check(text, &in, bytes);
    free(bytes);
}

static struct shape shape_of(enum format format, uint32_t width, uint32_t height)
{
    return shape_make(format, width, height, format_infos[format].channels);
}

/* Short, long, or at the end of a strip. */
static uint32_t random_width(uint64_t *seed)
{
    const uint32_t kind = random_below(seed, 3);

    if (kind == 0)
        return 512 * (1 + random_below(seed, 4)) - 1 + random_below(seed, 3);
    return 1 + random_below(seed, kind == 1 ? 70 : LONG_SIDE);
}

static struct shape random_strip(uint64_t *seed, enum format format)
{
    const uint32_t width = random_width(seed);

    return shape_of(format, width, 1 + random_below(seed, 12));
}

TEST(every_conversion)
{
    static const char *const texts[] = {"convert=rgb", "convert=bgr", "convert=gray"};
    uint64_t seed = 1;

    for (unsigned round = 0; round < 90; round++) {
        for (int format = FORMAT_GRAY; format <= FORMAT_I444; format++) {
            struct shape in = random_strip(&seed, (enum format)format);

            in.matrix = (uint8_t)random_below(&seed, MATRIX_COUNT);
            in.range = (uint8_t)random_below(&seed, RANGE_COUNT);
            check_random(&seed, texts[round % COUNT(texts)], in);
        }
    }
}

TEST(every_resize)
{
    static const char *const methods[] = {"linear", "nearest", "area"};
    uint64_t seed = 2;
    char text[64];

    for (unsigned round = 0; round < 600; round++) {
        const struct shape in = random_strip(&seed, round % 2 ? FORMAT_GRAY : FORMAT_RGB);
        struct shape out = random_strip(&seed, FORMAT_GRAY);

        /* An area that grows either way is a blend. */
        if (round % 4 < 2)
            out = shape_of(FORMAT_GRAY, 1 + out.width % in.width, 1 + out.height % in.height);
        (void)snprintf(text, sizeof text, "resize=%ux%u:%s", out.width, out.height,
                       methods[round % COUNT(methods)]);
        check_random(&seed, text, in);
    }
}

/* With an even number of whole pixels to each, many means lie midway between two bytes. */
TEST(ties_of_an_area)
{
    uint64_t seed = 3;

    for (uint32_t across = 1; across <= 4; across++)
        for (uint32_t down = 1; down <= 2; down++)
            check_random(&seed, "resize=600x5:area", shape_of(FORMAT_RGB, 600 * across, 5 * down));
}

/* The last one's total needs more than 32 bits. */
TEST(the_largest_sums_of_an_area)
{
    static const struct {
        const char *text;
        uint32_t width;
        uint32_t height;
    } cases[] = {{"resize=1x1:area", DIMENSION_MAX, 2},
                 {"resize=1048575x1:area", DIMENSION_MAX, 2},
                 {"resize=1x1:area", 2, DIMENSION_MAX},
                 {"resize=1x1048575:area", 2, DIMENSION_MAX},
                 {"resize=3x1:area", 5000, 4000}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        const struct shape in = shape_of(FORMAT_GRAY, cases[i].width, cases[i].height);
        uint8_t *white = required(malloc(in.size));

        memset(white, UINT8_MAX, in.size);
        check(cases[i].text, &in, white);
        free(white);
    }
}

TEST(every_window)
{
    static const char *const names[] = {"blur", "dilate", "erode"};
    uint64_t seed = 4;
    char text[32];

    for (unsigned round = 0; round < 90; round++) {
        const struct shape in = random_strip(&seed, round % 2 ? FORMAT_GRAY : FORMAT_RGB);
        const uint32_t side = 1 + random_below(&seed, in.width < 20 ? 60 : 8);

        (void)snprintf(text, sizeof text, "%s=%u", names[round % 3], round % 3 ? side : side | 1);
        check_random(&seed, text, in);
    }
}

TEST(boxes_round_a_few_pixels)
{
    uint64_t seed = 5;

    for (unsigned round = 0; round < 300; round++) {
        const struct shape in = random_strip(&seed, FORMAT_GRAY);
        uint8_t *bytes = required(calloc(in.size, 1));

        for (unsigned i = 0; i < round % 6; i++)
            bytes[random_below(&seed, (uint32_t)in.size)] = (uint8_t)(1U << round % 8);
        check("bbox", &in, bytes);
        free(bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_conversion), cmocka_unit_test(every_resize),
        cmocka_unit_test(ties_of_an_area),  cmocka_unit_test(the_largest_sums_of_an_area),
        cmocka_unit_test(every_window),     cmocka_unit_test(boxes_round_a_few_pixels),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
