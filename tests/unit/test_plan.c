/* Branches and parameters in a pipeline's text, the plans that it compiles to, and their cache. */
#include "kernels/pipeline/options.h"
#include "kernels/pipeline/plan_cache.h"
#include "kernels/steps/help.h"
#include "tests/support/check.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <stdio.h>

static struct error error;
static struct pipeline pipeline;
static struct plan *plan;

static int forget(void **state)
{
    (void)state;
    plan_release(plan);
    plan = NULL;
    pipeline_clear(&pipeline);
    return 0;
}

static enum status parse(const char *text)
{
    forget(NULL);
    return pipeline_parse(&pipeline, text, &error);
}

static void compile(const char *text, struct shape input, const char *parameters)
{
    if (parse(text) || plan_compile(&pipeline, &input, parameters, &plan, &error))
        fail_msg("%s: %s", text, error.message);
    required(plan);
}

static struct shape image(enum format format, uint32_t width, uint32_t height)
{
    return shape_make(format, width, height, format_infos[format].channels);
}

static const struct shape *result_shape(unsigned index)
{
    return &plan->values[pipeline.results[index].value].shape;
}

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
                                                         const char *format, ...)
{
    const size_t length = strlen(text);
    va_list arguments;

    va_start(arguments, format);
    assert_in_range(vsnprintf(text + length, size - length, format, arguments), 0,
                    size - length - 1);
    va_end(arguments);
}

TEST(results_are_the_chains_that_no_other_starts_from)
{
    /* Each result is shown with its steps, from the last to the first. */
    static const char *const cases[][2] = {
        {"stats;", "=stats "},
        {"flip=h[only]", "only=flip "},
        {"flip=h[a];[a]stats", "=stats<flip "},
        {"[b]bbox[c];[a]diff[b];stats[d];flip=h[a]", "c=bbox<diff<flip d=stats "},
        {"flip=h[a];[a]stats[A];[a]diff,tensor[_b-2]", "A=stats<flip _b-2=tensor<diff<flip "},
        {"\tflip=h [ a ] ;\r\n[a ] stats\t[b];\r\n\r\n", "b=stats<flip "},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        char text[128] = "";

        assert_int_equal(parse(cases[i][0]), STATUS_OK);
        for (unsigned n = 0; n < pipeline.result_count; n++) {
            const struct pipeline_result *result = &pipeline.results[n];

            append(text, sizeof text, "%s=", result->name ? result->name : "");
            for (unsigned value = result->value; value != VALUE_INPUT;) {
                const struct step *step = &pipeline.steps[value - VALUE_OF_STEP];

                assert_true(step->input < value);
                value = step->input;
                append(text, sizeof text, "%s%s", step->kind->spec->name, value ? "<" : " ");
            }
        }
        assert_string_equal(text, cases[i][1]);
    }
}

TEST(errors_in_labels_and_parameters_give_their_columns)
{
    static const char *const cases[][2] = {
        {";", "the step at column 1 has no name"},
        {"stats[a];;stats[b]", "the step at column 10 has no name"},
        {"flip=h[a];[a]", "the step at column 14 has no name"},
        {"stats[a];stat[b]", "unknown step \"stat\" at column 10"},
        {"flip=h[a];[A]stats", "unknown label [A] at column 12"},
        {"stats[a];sum[a]", "[a] at column 14 names an earlier chain too"},
        {"stats[a];[a]sum", "[a] at column 11 names a record"},
        {"[a]flip=h[a]", "cycle: [a] at column 2"},
        {"[a]stats;[b]diff[a];[a]diff[b]", "the chains form a cycle"},
        {"flip=h[a];stats", "column 11 has no label, and [a] is unused"},
        {"stats[a]; sum", "column 11 has no label: with several results"},
        {"stats;stats", "column 1 has no label"},
        {"flip=h[a],stats", "the bracket at column 7 is out of place"},
        {"flip=h[a]\nstats[b]", "the bracket at column 7 is out of place"},
        {"stats[a][b]", "the bracket at column 6"},
        {"[a][b]add", "the bracket at column 4"},
        {"stats[a", "the bracket at column 6"},
        {"stats]", "the bracket at column 6"},
        {"stats[]", "at column 7: \"\" cannot name a label"},
        {"stats[1st]", "at column 7: \"1st\" cannot name a label"},
        {"stats[a/b]", "cannot name a label"},
        {"add[a];mul[b]", "one add or mul"},
        {"flip=h,crop={w}x{h}", "crop, at column 13: \"{w}x{h}\" is not a parameter"},
        {"crop={box", "column 6: \"{box\" is not a parameter"},
        {"crop=box}", "column 6: \"box}\" is not a parameter"},
        {"crop={}", "column 6: \"\" cannot name a parameter"},
        {"crop={a b}", "\"a b\" cannot name a parameter"},
        {"convert={f}", "column 9: the format cannot be a parameter"},
        {"tensor={t}", "the type cannot be a parameter"},
        {"kernel={k}", "the name cannot be a parameter"},
        {"kernel=k:out={o}", "column 14: the out cannot be a parameter"},
        {"kernel=k:out=8:size={s}", "no size="},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(parse(cases[i][0]), STATUS_BAD_PIPELINE);
        assert_contains(error.message, cases[i][1]);
        assert_null(pipeline.text);
    }
}

TEST(the_limits_on_results_parameters_and_labels_are_exact)
{
    char text[PIPELINE_TEXT_MAX + 1] = "";

    for (unsigned count = 1; count <= PIPELINE_RESULTS_MAX + 1; count++) {
        append(text, sizeof text, "stats[r%u];", count);
        assert_int_equal(parse(text), count <= PIPELINE_RESULTS_MAX ? STATUS_OK : STATUS_LIMIT);
    }
    *text = '\0';
    for (unsigned count = 2; count <= PIPELINE_PARAMETERS_MAX + 2; count += 2) {
        append(text, sizeof text, "%sscale={a%u}:{b%u}", *text ? "," : "", count, count);
        assert_int_equal(parse(text), count <= PIPELINE_PARAMETERS_MAX ? STATUS_OK : STATUS_LIMIT);
    }
    for (int length = LABEL_BYTES_MAX; length <= (int)LABEL_BYTES_MAX + 1; length++) {
        *text = '\0';
        append(text, sizeof text, "stats[a%0*d]", length - 1, 0);
        assert_int_equal(parse(text), length == LABEL_BYTES_MAX ? STATUS_OK : STATUS_BAD_PIPELINE);
    }
}

TEST(only_some_parameters_shape_the_results)
{
    /* The second string has a y or an n for each parameter, in the order of the text. */
    static const char *const cases[][2] = {
        {"crop={a},flip={b},tensor:mean={c}", "ynn"},
        {"crop={a},resize=9x9:{b}", "nn"},
        {"crop={a},crop=2x2", "n"},
        {"crop={a},letterbox=9x9", "n"},
        {"crop={a},resize=9", "y"},
        {"crop={a},resize={b}", "yy"},
        {"resize={a},stats", "n"},
        {"crop={a}[c];[c]resize=9x9[x];[c]bbox[y];resize={b}[z]", "ny"},
        {"crop={a}[c];[c]resize=9x9[x];[c]diff[y]", "y"},
        {"kernel=k:{a}:size={b}:blocks={c}", "nyn"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        char found[PIPELINE_PARAMETERS_MAX + 1] = "";

        assert_int_equal(parse(cases[i][0]), STATUS_OK);
        for (unsigned n = 0; n < pipeline.parameter_count; n++)
            found[n] = pipeline.parameters[n].shapes_results ? 'y' : 'n';
        assert_string_equal(found, cases[i][1]);
    }
}

TEST(rewrites_apply_only_where_no_other_branch_needs_the_value)
{
    static const struct {
        const char *text;
        const char *parameters;
        unsigned nodes;
        unsigned fused;
        enum format input;
    } cases[] = {
        {"convert=rgb,resize=4x4,tensor", "", 1, 1, FORMAT_NV12},
        {"convert=rgb[a];[a]resize=4x4[b];[b]tensor", "", 1, 1, FORMAT_NV12},
        {"convert=rgb,resize=4x4[a];convert=bgr,resize=2,tensor[b]", "", 2, 2, FORMAT_NV12},
        {"convert=rgb,resize=4x4[a];[a]tensor[b];[a]stats[c]", "", 3, 1, FORMAT_NV12},
        {"convert=rgb[a];[a]resize=4x4,tensor[b];[a]stats[c]", "", 4, 0, FORMAT_NV12},
        {"convert=rgb,resize=4x4[a];convert=rgb,tensor[b]", "", 3, 1, FORMAT_NV12},
        /* A fused step reads its steps' options in the order of the text. */
        {"[a]resize=4x4;convert=rgb[a]", "", 2, 0, FORMAT_NV12},
        {"convert=rgb,resize=4x4:{how}", "how=nearest", 1, 1, FORMAT_NV12},
        {"convert=rgb,resize=4x4:{how}", "how=area", 2, 0, FORMAT_NV12},
        {"convert=rgb,resize=4x4:antialias,tensor", "", 3, 0, FORMAT_NV12},
        {"convert=rgb,convert=rgb,resize=4x4:{how}:antialias", "how=linear", 2, 0, FORMAT_NV12},
        {"convert=rgb,resize=4x4:{how}", "how=antialias", 2, 0, FORMAT_NV12},
        {"convert=rgb,convert=bgr,resize=4x4:antialias", "", 3, 0, FORMAT_NV12},
        {"convert=gray,resize=4x4:antialias", "", 1, 0, FORMAT_GRAY},
        {"convert=rgb,resize=4x4,tensor=u8:layout=hwc", "", 1, 1, FORMAT_NV12},
        {"convert=gray,resize=4x4[a];convert=gray,bbox[b]", "", 3, 0, FORMAT_GRAY},
        {"convert=gray[a];[a]blur=3[b];[a]flip=h[c]", "", 2, 0, FORMAT_GRAY},
        {"convert=gray,blur=3,threshold=9,dilate=3", "", 2, 0, FORMAT_GRAY},
        {"convert=gray,diff,threshold=9,erode=3,bbox", "", 3, 0, FORMAT_GRAY},
        {"convert=gray,threshold=9[a];[a]dilate=3[b];[a]bbox[c]", "", 3, 0, FORMAT_GRAY},
        {"convert=rgb,crop=4x4,tensor", "", 2, 0, FORMAT_NV12},
        {"convert=gray[a];stats[b]", "", 2, 0, FORMAT_NV12},
        {"convert=gray[a];convert=rgb[b]", "", 2, 0, FORMAT_NV12},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        unsigned fused = 0;

        compile(cases[i].text, image(FORMAT_NV12, 8, 8), cases[i].parameters);
        for (unsigned n = 0; n < plan->node_count; n++)
            fused += plan->nodes[n].id == STEP_fused;
        assert_int_equal(plan->node_count, cases[i].nodes);
        assert_int_equal(fused, cases[i].fused);
        assert_int_equal(plan->values[VALUE_INPUT].shape.format, cases[i].input);
    }
}

TEST(a_slot_is_as_large_as_the_largest_value_that_it_holds)
{
    const uint64_t input = value_bit(VALUE_INPUT);
    uint64_t sizes[VALUES_MAX];

    /* The values have 1, 4, 16 and 2 KiB, and a slot holds every second one. */
    compile("resize=64x64,resize=128x128,resize=64x32,stats", image(FORMAT_GRAY, 32, 32), "");
    assert_int_equal(plan->slot_count, 2);
    assert_int_equal(plan_slots(plan, plan->intermediates | input, KIB, sizes), 20 * KIB);
    assert_int_equal(plan_slots(plan, input, KIB, sizes), KIB);

    compile("flip=h,stats[a];flip=v,stats[b];flip=hv,stats[c]", image(FORMAT_GRAY, 3, 3), "");
    assert_int_equal(plan_slots(plan, plan->intermediates | input, 9, sizes),
                     2 * SCRATCH_ALIGNMENT);
}

TEST(a_workspace_takes_a_slot_that_is_free_while_its_node_runs)
{
    uint64_t sizes[VALUES_MAX];

    compile("flip=h,boxes[a];boxes[b]", image(FORMAT_GRAY, 64, 64), "");
    assert_int_equal(plan->slot_count, 3);
    for (const struct plan_node *node = plan->nodes + 1; node < plan->nodes + 3; node++) {
        assert_int_not_equal(node->workspace_slot, plan->values[node->in].slot);
        assert_int_not_equal(node->workspace_slot, plan->values[VALUE_INPUT].slot);
    }

    compile("flip=h,boxes", image(FORMAT_GRAY, 64, 64), "");
    assert_int_equal(plan_slots(plan, plan->intermediates | value_bit(VALUE_INPUT), 0, sizes),
                     4 * KIB + plan->nodes[1].workspace_bytes);
}

/* Writes up to 8 chains in a random order. Each starts from the input, or from another chain. */
static void random_branches(uint64_t *seed, char *text, size_t size)
{
    static const char *const steps[] = {"flip=h", "convert=rgb", "resize=5x3",
                                        "convert=bgr,resize=4", "diff,blur=3"};
    static const char *const ends[] = {"", ",stats", ",tensor", ",tensor,add"};
    const unsigned count = 1 + random_below(seed, 8);
    const unsigned first = random_below(seed, count);
    unsigned sources[8];
    bool has_second = false;

    for (unsigned i = 0; i < count; i++)
        sources[i] = random_below(seed, i + 1);
    *text = '\0';
    for (unsigned n = 0; n < count; n++) {
        const unsigned i = (first + n) % count;
        unsigned end = random_below(seed, COUNT(ends) - has_second);

        for (unsigned other = i + 1; other < count; other++)
            end = sources[other] == i ? 0 : end;
        has_second |= end == COUNT(ends) - 1;
        if (sources[i] != i)
            append(text, size, "[c%u]", sources[i]);
        append(text, size, "%s%s[c%u];", steps[random_below(seed, COUNT(steps))], ends[end], i);
    }
}

/* Whether a value has been made by node `index`, and is needed by that node or after it. */
static bool is_live(unsigned value, unsigned index)
{
    bool is_made = value == VALUE_INPUT || value == VALUE_SECOND;
    bool is_needed = false;

    for (unsigned i = 0; i < plan->node_count; i++) {
        const struct plan_node *node = &plan->nodes[i];

        is_made |= i <= index && node->out == value;
        is_needed |= i >= index &&
                     (node->in == value || (value == VALUE_SECOND && node->kind->takes_second));
    }
    for (unsigned i = 0; i < pipeline.result_count; i++)
        is_needed |= pipeline.results[i].value == value && !plan->values[value].is_record;
    return is_made && is_needed;
}

TEST(live_values_never_share_a_slot_and_no_slot_is_spare)
{
    uint64_t seed = 1;
    char text[512];

    for (int round = 0; round < 2000; round++) {
        int most_live = 0;

        random_branches(&seed, text, sizeof text);
        compile(text, image(FORMAT_RGB, 6, 6), "");
        for (unsigned index = 0; index < plan->node_count; index++) {
            uint64_t taken = 0;

            for (unsigned value = 0; value < VALUE_OF_STEP + pipeline.step_count; value++) {
                if (!is_live(value, index))
                    continue;
                assert_false(taken >> plan->values[value].slot & 1);
                taken |= UINT64_C(1) << plan->values[value].slot;
            }
            most_live = (int)max_u64((uint64_t)most_live, (uint64_t)__builtin_popcountll(taken));
        }
        assert_int_equal(plan->slot_count, most_live);
    }
}

/* The caller holds the plan, so that no later one can have its address. */
static struct plan *hold(struct plan_cache *cache, struct shape input, const char *parameters)
{
    struct plan *found = NULL;

    assert_int_equal(plan_cache_get(cache, &pipeline, &input, parameters, &found, &error),
                     STATUS_OK);
    ((struct plan *)required(found))->users++;
    return found;
}

static bool is_cached(struct plan_cache *cache, const struct plan *held, struct shape input,
                      const char *parameters)
{
    struct plan *found = hold(cache, input, parameters);
    const bool is_same = found == held;

    plan_release(found);
    return is_same;
}

TEST(the_cache_drops_the_least_recently_used_plan)
{
    const struct shape input = image(FORMAT_GRAY, 9, 9);
    static const char *const sets[RECENT_PLANS + 1] = {"n=1", "n=2", "n=3", "n=4", "n=5"};
    struct plan *held[COUNT(sets)];
    struct plan_cache cache = {0};
    struct plan *unused = NULL;

    assert_int_equal(parse("resize={n}"), STATUS_OK);
    for (size_t i = 0; i < COUNT(sets); i++) {
        held[i] = hold(&cache, input, sets[i]);
        assert_true(is_cached(&cache, held[0], input, sets[0]));
        assert_int_equal(plan_cache_get(&cache, &pipeline, &input, "n=0", &unused, &error),
                         STATUS_BAD_ARGUMENT);
    }
    for (size_t i = 0; i < COUNT(sets); i++)
        assert_int_equal(held[i]->users, i == 1 ? 1 : 2);
    plan_cache_clear(&cache);
    for (size_t i = 0; i < COUNT(sets); i++) {
        assert_int_equal(held[i]->values[VALUE_OF_STEP].shape.width, i + 1);
        plan_release(held[i]);
    }
}

TEST(inputs_that_differ_in_any_way_get_different_plans)
{
    struct shape inputs[9] = {image(FORMAT_NV12, 4, 6), image(FORMAT_NV12, 6, 4),
                              image(FORMAT_I420, 4, 6), image(FORMAT_NV12, 4, 6),
                              image(FORMAT_NV12, 4, 6)};
    struct plan_cache cache = {0};

    inputs[3].matrix = MATRIX_BT709;
    inputs[4].range = RANGE_FULL;
    assert_false(shape_of_array(&inputs[5], TYPE_I32, 2, (uint64_t[]){2, 3}, &error) ||
                 shape_of_array(&inputs[6], TYPE_I32, 2, (uint64_t[]){3, 2}, &error) ||
                 shape_of_array(&inputs[7], TYPE_F32, 2, (uint64_t[]){2, 3}, &error) ||
                 shape_of_array(&inputs[8], TYPE_I32, 3, (uint64_t[]){2, 3, 1}, &error) ||
                 parse("summary"));
    for (size_t a = 0; a < COUNT(inputs); a++) {
        for (size_t b = 0; b < COUNT(inputs); b++) {
            struct plan *held = hold(&cache, inputs[a], "");

            assert_int_equal(is_cached(&cache, held, inputs[b], ""), a == b);
            plan_release(held);
        }
    }
    plan_cache_clear(&cache);
}

TEST(one_plan_serves_runs_of_any_length_that_suits_its_steps)
{
    const struct shape ragged = shape_make_run(FORMAT_BYTES, 6);
    struct plan_cache cache = {0};
    struct plan *unused = NULL;

    assert_int_equal(parse("stats[a];scale=2[b]"), STATUS_OK);
    plan = hold(&cache, shape_make_run(FORMAT_BYTES, 8), "");
    assert_true(is_cached(&cache, plan, shape_make_run(FORMAT_BYTES, 0), ""));
    assert_true(is_cached(&cache, plan, shape_make_run(FORMAT_BYTES, GIB), ""));
    assert_false(is_cached(&cache, plan, shape_make_run(FORMAT_F32, 8), ""));
    assert_int_equal(plan_value_shape(&plan->values[pipeline.results[1].value], 12).size, 12);
    assert_int_equal(plan_cache_get(&cache, &pipeline, &ragged, "", &unused, &error),
                     STATUS_BAD_SHAPE);
    assert_contains(error.message, "6 bytes are not a whole number of floats");
    plan_cache_clear(&cache);
}

TEST(to_source_follows_each_step)
{
    static const struct {
        const char *text;
        double expected[6];
    } cases[] = {
        {"blur=3,convert=gray,tensor", {1, 0, 0, 0, 1, 0}},
        {"crop=10x4", {1, 0, 15, 0, 1, 8}},
        {"flip=hv", {-1, 0, 40, 0, -1, 20}},
        {"convert=bgr,resize=10,tensor", {2, 0, 0, 0, 2, 0}},
        {"letterbox=10x9", {4, 0, 0, 0, 4, -8}},
        {"crop=8x4+3+5,resize=16x2,flip=h", {-0.5, 0, 11, 0, 2, 5}},
        {"flip=v[a];[a]crop=2x2+1+1[b];[a]resize=1x1[c]", {1, 0, 1, 0, -1, 19}},
        {"kernel=k:size=80x5", {0.5, 0, 0, 0, 4, 0}},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        compile(cases[i].text, image(FORMAT_RGB, 40, 20), "");
        for (unsigned n = 0; n < 6; n++)
            assert_true(result_shape(0)->to_source[n] == cases[i].expected[n]);
    }
}

/* Each pixel of the input holds its own position, and these steps only move pixels. */
TEST(to_source_finds_the_pixel_that_a_result_shows)
{
    static const char *const steps[] = {"flip=h", "flip=v", "crop=9x7", "crop=9x7+0+0",
                                        "crop=9x7,resize=18x21:nearest"};
    const struct shape input = image(FORMAT_GRAY, 16, 16);
    uint8_t pixels[256];
    uint64_t seed = 2;

    for (unsigned i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)i;
    for (int round = 0; round < 200; round++) {
        char text[256] = "flip=none";
        struct shape out;

        for (int i = 0; i < 4; i++)
            append(text, sizeof text, ",%s", steps[random_below(&seed, COUNT(steps))]);
        compile(text, input, "");

        const double *t = result_shape(0)->to_source;
        uint8_t *made = required(reference_run(text, &input, pixels, &out));
        for (uint32_t y = 0; y < out.height; y++)
            for (uint32_t x = 0; x < out.width; x++)
                assert_int_equal(made[y * out.width + x], (int)(t[0] * (x + 0.5) + t[2]) +
                                                              16 * (int)(t[4] * (y + 0.5) + t[5]));
        free(made);
    }
}

TEST(every_steps_tables_are_sound)
{
    for (int id = 0; id < NAMED_STEP_COUNT; id++) {
        const struct step_spec *spec = step_specs[id];
        struct option_value value;
        char usage[USAGE_BYTES];
        bool keyed = false;

        /* A usage that had been cut short would fill the buffer. */
        spec_usage(spec, usage);
        assert_in_range(strlen(usage), strlen(spec->name), USAGE_BYTES - 2);
        assert_ptr_equal(step_kinds[id]->spec, spec);
        assert_int_equal(spec->fields != NULL, step_kinds[id]->partial_words > 0);
        for (const struct option_spec *option = spec->options; option->name; option++) {
            assert_true(!keyed || (option->flags & OPTION_KEYED));
            keyed = option->flags & OPTION_KEYED;
            if (option->default_text && option_parse(option, option->default_text, &value, &error))
                fail_msg("%s: %s", spec->name, error.message);
            /* A name points into its text, and a job's parameters do not outlive the compiling. */
            assert_false(option->type == OPTION_NAME && (option->flags & OPTION_PER_JOB));
        }
        for (unsigned i = 0; spec->fields && spec->fields[i].name; i++)
            assert_true(spec->fields[i].type != FIELD_NUMBER || i < sizeof(uint64_t));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_are_the_chains_that_no_other_starts_from),
        cmocka_unit_test(errors_in_labels_and_parameters_give_their_columns),
        cmocka_unit_test(the_limits_on_results_parameters_and_labels_are_exact),
        cmocka_unit_test(only_some_parameters_shape_the_results),
        cmocka_unit_test(rewrites_apply_only_where_no_other_branch_needs_the_value),
        cmocka_unit_test(a_slot_is_as_large_as_the_largest_value_that_it_holds),
        cmocka_unit_test(a_workspace_takes_a_slot_that_is_free_while_its_node_runs),
        cmocka_unit_test(live_values_never_share_a_slot_and_no_slot_is_spare),
        cmocka_unit_test(the_cache_drops_the_least_recently_used_plan),
        cmocka_unit_test(inputs_that_differ_in_any_way_get_different_plans),
        cmocka_unit_test(one_plan_serves_runs_of_any_length_that_suits_its_steps),
        cmocka_unit_test(to_source_follows_each_step),
        cmocka_unit_test(to_source_finds_the_pixel_that_a_result_shows),
        cmocka_unit_test(every_steps_tables_are_sound),
    };

    return cmocka_run_group_tests(tests, NULL, forget) != 0;
}
