/* The pipeline's text, and the shapes that it gives. */
#include "kernels/pipeline/plan.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

static struct error error;

static enum status shape_of(const char *text, struct shape in, struct shape *out)
{
    struct pipeline pipeline;
    struct plan *plan = NULL;
    enum status status = pipeline_parse(&pipeline, text, &error);

    if (!status)
        status = plan_compile(&pipeline, &in, "", &plan, &error);
    *out = status ? in : plan->values[pipeline.results[0].value].shape;
    plan_release(plan);
    pipeline_clear(&pipeline);
    return status;
}

TEST(texts_that_are_read)
{
    static const struct {
        const char *text;
        enum format format;
        uint64_t size;
    } cases[] = {
        {"stats", FORMAT_STATS, 40},
        {"convert=gray", FORMAT_GRAY, 200},
        {"resize=3x5:area", FORMAT_BGR, 45},
        {" Convert = RGB ,\tresize= 224X224 : Nearest , tensor\r\n", FORMAT_TENSOR_F32, 602112},
        {"tensor=f16:std=2:mean=.5/-1e-1/+3", FORMAT_TENSOR_F16, 1200},
        {"tensor:mean=0.5", FORMAT_TENSOR_F32, 2400},
        {"tensor=mean=0.5", FORMAT_TENSOR_F32, 2400},
        {"resize=1048576x1048576,tensor", FORMAT_TENSOR_F32, UINT64_C(12) << 40},
        {"tensor,stats", FORMAT_STATS, 40},
    };
    struct shape out;

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(shape_of(cases[i].text, shape_make(FORMAT_BGR, 20, 10, 3), &out),
                         STATUS_OK);
        assert_int_equal(out.format, cases[i].format);
        assert_int_equal(out.size, cases[i].size);
    }
}

/* Each case is a text, and a part of the message that it must give. */
static void assert_refused(const char *const cases[][2], size_t count)
{
    struct shape out;

    for (size_t i = 0; i < count; i++) {
        assert_int_equal(shape_of(cases[i][0], (struct shape){0}, &out), STATUS_BAD_PIPELINE);
        assert_contains(error.message, cases[i][1]);
    }
}

TEST(texts_that_are_refused)
{
    static const char *const cases[][2] = {
        {" ", "empty; `cubatch steps` lists the steps"},
        {"stats,", "the step at column 7 has no name"},
        {"rezise=1x1", "unknown step \"rezise\""},
        {"stats,stats", "must come last"},
        {"stats=1", "\"1\" is an argument too many"},
        {"convert", "the format is missing; write convert=rgb|bgr|gray"},
        {"convert=", "an argument is empty"},
        {"convert=hsv", "\"hsv\" is not one of"},
        {"convert=rgb:bgr", "\"bgr\" is an argument too many"},
        {"convert=rgb,resize", "resize, at column 13: the size is missing"},
        {"crop=9", "not a rectangle"},
        {"crop=9x9+1", "not a rectangle"},
        {"crop=9x9+1+-1", "not a rectangle"},
        {"crop=9x9+1+99999999", "not a rectangle"},
        {"letterbox=pad=3", "size must come first"},
        {"letterbox=9x9:pad=256", "0 to 255"},
        {"letterbox=9x9:114", "too many"},
        {"blur=257", "1 to 255"},
        {"blur=3.5", "whole"},
        {"blur=3:sigma=-1", "from 0"},
        {"erode=0", "1 to 255"},
        {"threshold=nan", "0 to 255"},
        {"background=1.1", "0 to 1"},
        {"background", "missing"},
        {"diff=1", "too many"},
        {"letterbox=224", "\"224\" is not a size"},
        {"resize=0", "not a size"},
        {"resize=224x", "not a size"},
        {"resize=0x1", "not a size"},
        {"resize=-1x1", "not a size"},
        {"resize=1x1x1", "not a size"},
        {"resize=1048577x1", "1 to 1048576"},
        {"resize=4294967297x1", "not a size"},
        {"resize=1x1:lanczos", "linear|nearest|area|antialias|cubic"},
        {"resize=1x1:pad=3", "no option \"pad\""},
        {"resize=9:area:antialias", "antialias goes with linear or cubic, not with area"},
        {"resize=9:antialias:linear", "\"linear\" is not one of the choices"},
        {"resize=9:antialais", "did you mean antialias?"},
        {"resize=9:linear:{smooth}", "cannot be a parameter"},
        {"tensor=u8:scale=2", "takes no mean, std or scale"},
        {"tensor=u8:mean={m}", "takes no mean, std or scale"},
        {"tensor:layout=nchw", "layout=chw|hwc"},
        {"tensor:scale=1/255", "not a finite number"},
        {"tensor=f64", "\"f64\""},
        {"tensor:mean=1/2", "one finite number or three"},
        {"tensor:mean=1/2/3/4", "or three"},
        {"tensor:mean=1/", "or three"},
        {"tensor:mean=nan", "finite"},
        {"tensor:mean=1e39", "finite"},
        {"tensor:std=1/0/1", "std cannot be 0"},
        {"tensor:std=1e-60", "std cannot be 0"},
        {"tensor:std=1:STD=2", "given twice"},
        {"tensor:mean=1:f16", "\"f16\" is an argument too many"},
        {"add,mul", "one add or mul"},
        {"scale", "the factor is missing"},
        {"scale=2:inf", "not a finite number"},
        {"scale=1:2:3", "too many"},
        {"stats=1:2:3:4:5:6:7:8:9", "too many arguments"},
    };

    assert_refused(cases, COUNT(cases));
}

TEST(angles_matrices_and_intervals_that_are_refused)
{
    static const char *const cases[][2] = {
        {"rotate=45", "write rotate=0|90|180|270"},
        {"warp=2x2", "the matrix is missing"},
        {"warp=2x2:matrix=1/0/0/0/1", "six finite numbers"},
        {"warp=2x2:matrix=1/0/0/0/1/0/", "six finite numbers"},
        {"warp=2x2:matrix=1/0/0/0/1/nan", "six finite numbers"},
        {"warp=2x2:matrix=1/2/0/2/4/0", "has no inverse"},
        {"random_crop=2x2:scale=1/0.5", "the smaller number comes first"},
        {"random_crop=2x2:scale=0.5/", "one number or MIN/MAX"},
        {"random_crop=2x2:scale=nan/1", "one number or MIN/MAX"},
        {"random_crop=2x2:ratio=0/1", "from 0.001 to 1000"},
        {"random_flip=1.5", "from 0 to 1"},
        {"jitter:hue=0.6", "from -0.5 to 0.5"},
        {"jitter:hue=-0.1", "one number for the hue is from 0 to 0.5"},
        {"jitter:contrast=-1", "from 0 to 1000"},
    };

    assert_refused(cases, COUNT(cases));
}

TEST(a_picture_is_not_copied_before_random_crop)
{
    struct pipeline pipeline;

    assert_int_equal(pipeline_parse(&pipeline, "convert=rgb,random_crop=9x9", &error), STATUS_OK);
    for (int format = FORMAT_RGB; format <= FORMAT_BGR; format++) {
        const struct shape in = shape_make((enum format)format, 20, 10, 3);
        struct plan *plan = NULL;

        assert_int_equal(plan_compile(&pipeline, &in, "", &plan, &error), STATUS_OK);
        assert_int_equal(((struct plan *)required(plan))->node_count, format == FORMAT_RGB ? 1 : 2);
        plan_release(plan);
    }
    pipeline_clear(&pipeline);
}

TEST(steps_refuse_what_they_cannot_take)
{
    static const struct {
        const char *text;
        enum format format;
        const char *cause;
    } cases[] = {
        {"resize=1x1", FORMAT_NV12, "does not take nv12: put convert=rgb"},
        {"tensor", FORMAT_I444, "convert=rgb"},
        {"convert=rgb", FORMAT_BYTES, "not plain bytes"},
        {"sum", FORMAT_RGB, "put tensor before"},
        {"tensor=f16,scale=2", FORMAT_RGB, "not tensor_f16"},
        {"tensor,resize=1x1", FORMAT_RGB, "put it before tensor"},
        {"rotate=90", FORMAT_NV12, "rotate does not take nv12"},
        {"jitter", FORMAT_BYTES, "not plain bytes"},
        {"warp=9x9:matrix=1/0/2e9/0/1/0", FORMAT_RGB, "2^30 pixels"},
        {"random_flip,resize=2x2,boxes", FORMAT_GRAY, "after random_crop or random_flip"},
        {"tensor:mean=1/2/3", FORMAT_GRAY, "the image is gray"},
    };
    struct shape out;

    for (size_t i = 0; i < COUNT(cases); i++) {
        const struct shape in =
            shape_make(cases[i].format, 4, 4, format_infos[cases[i].format].channels);

        assert_int_equal(shape_of(cases[i].text, in, &out), STATUS_BAD_SHAPE);
        assert_contains(error.message, cases[i].cause);
    }
}

TEST(the_limits_are_where_they_are_said_to_be)
{
    static const char step[] = "convert=rgb,";
    const struct shape in = shape_make(FORMAT_RGB, 1, 1, 3);
    char text[PIPELINE_TEXT_MAX + 2] = {0};
    struct shape out;

    for (size_t i = 0; i < PIPELINE_STEPS_MAX * strlen(step); i++)
        text[i] = step[i % strlen(step)];
    assert_int_equal(shape_of(text, in, &out), STATUS_LIMIT);
    memset(strrchr(text, ','), ' ', PIPELINE_TEXT_MAX + 1 - strlen(text));
    assert_int_equal(shape_of(text, in, &out), STATUS_OK);
    text[PIPELINE_TEXT_MAX] = ' ';
    assert_int_equal(shape_of(text, in, &out), STATUS_LIMIT);
}

TEST(any_jumble_is_read_or_explained)
{
    static const char *const parts[] = {"stats", "convert=", "resize=", "tensor", "rgb", "7x9",
                                        ":area", ":mean=",   "1",       "/",      ",",   ",",
                                        ":",     "=",        " ",       "\xFF\n"};
    uint64_t seed = 1;
    unsigned accepted = 0;
    struct shape out;

    for (int round = 0; round < 100000; round++) {
        char text[128] = "";
        char *end = text;

        for (uint32_t n = 1 + random_below(&seed, 7); n; n--)
            end = stpcpy(end, parts[random_below(&seed, COUNT(parts))]);
        error.message[0] = '\0';
        if (shape_of(text, shape_make(FORMAT_RGB, 4, 4, 3), &out) == STATUS_OK)
            accepted++;
        else
            assert_true(error.message[0] && !strpbrk(error.message, "\xFF\n"));
    }
    assert_in_range(accepted, 100, 50000);
}

TEST(a_kernel_step_says_what_it_makes)
{
    const struct shape nv12 = shape_make(FORMAT_NV12, 6, 4, 3);
    const struct shape bgr = shape_make(FORMAT_BGR, 6, 4, 3);
    const struct shape bytes = {.size = 20};
    const struct {
        const char *text;
        const struct shape *in;
        enum format format;
        uint64_t size;
        const char *refusal;
    } cases[] = {
        {"kernel=k", &bgr, FORMAT_BGR, 72, NULL},
        {"kernel=k:1:-2:3e9:4:size=2x2", &bgr, FORMAT_BGR, 12, NULL},
        {"kernel=k:out=f32", &bgr, FORMAT_TENSOR_F32, 288, NULL},
        {"kernel=k:out=gray,resize=2x1", &nv12, FORMAT_GRAY, 2, NULL},
        {"kernel=k:out=8:blocks=1", &nv12, FORMAT_BYTES, 8, NULL},
        {"kernel=k", &bytes, FORMAT_BYTES, 20, NULL},
        {"kernel=k:out=f32", &bytes, FORMAT_F32, 20, NULL},
        {"kernel=k:out=rgb:size=3x1", &bytes, FORMAT_RGB, 9, NULL},
        {"kernel=k", &nv12, 0, 0, "out="},
        {"kernel=k:out=gray", &bytes, 0, 0, "size=WxH"},
        {"kernel=k:size=2x2", &bytes, 0, 0, "out="},
        {"kernel", &bytes, 0, 0, "name is missing"},
        {"kernel=k:1:2:3:4:5", &bytes, 0, 0, "too many"},
        {"kernel=k:nan", &bytes, 0, 0, "finite"},
        {"kernel=k:blocks=0", &bytes, 0, 0, "1 to 65536"},
        {"kernel=k:out=4:size=1x1", &bytes, 0, 0, "no size="},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct shape out;

        if (shape_of(cases[i].text, *cases[i].in, &out)) {
            assert_contains(error.message, cases[i].refusal ? cases[i].refusal : "no refusal");
        } else {
            assert_null(cases[i].refusal);
            assert_int_equal(out.format, cases[i].format);
            assert_int_equal(out.size, cases[i].size);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_step_says_what_it_makes),
        cmocka_unit_test(texts_that_are_read),
        cmocka_unit_test(texts_that_are_refused),
        cmocka_unit_test(angles_matrices_and_intervals_that_are_refused),
        cmocka_unit_test(a_picture_is_not_copied_before_random_crop),
        cmocka_unit_test(steps_refuse_what_they_cannot_take),
        cmocka_unit_test(the_limits_are_where_they_are_said_to_be),
        cmocka_unit_test(any_jumble_is_read_or_explained),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
