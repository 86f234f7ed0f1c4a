/* The ONNX engine with no daemon, on the models of tests/models/make_models.py. */
#include "kernels/steps/element.h"
#include "tests/support/daemon.h"
#include "tests/support/onnx_runner.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

static void check_linear(struct model *model, unsigned count, unsigned seed)
{
    fill(model, count, 4, seed);
    assert_works(run(model, count));
    for (unsigned i = 0; i < 3 * count; i++) {
        const float *x = input(model, i / 3, 0);
        const float j = (float)(i % 3);

        assert_true(((float *)output(model, i / 3, 0))[i % 3] ==
                    j + x[0] * j + x[1] * (j + 1) + x[2] * (j + 2) + x[3] * (j + 3));
    }
}

/* Each output is `factor` times its input. */
static void check_scaled(struct model *model, unsigned count, unsigned length, float factor)
{
    static _Thread_local unsigned seed;

    fill(model, count, length, seed++);
    assert_works(run(model, count));
    for (unsigned i = 0; i < count * length; i++)
        assert_float_equal(((float *)output(model, i / length, 0))[i % length],
                           factor * ((float *)input(model, i / length, 0))[i % length], 0.01F);
}

static void check_array(struct model_array array, struct model_array expected)
{
    assert_memory_equal(&array, &expected, sizeof array);
}

static void check_port(const struct model *model, const struct model_port *port, const char *name,
                       const char *expected)
{
    char text[PORT_TEXT_BYTES];

    assert_string_equal(port->name, name);
    assert_string_equal(model_port_text(&model->signature, port, text), expected);
}

TEST(a_free_batch_of_every_size)
{
    struct model *model = load("linear", ARRAY(F32, 1, 4), ARRAY(F32, 1, 3));

    check_port(model, &model->signature.inputs[0], "x", "f32 (n, 4)");
    check_port(model, &model->signature.outputs[0], "y", "f32 (n, 3)");
    assert_int_equal(model->placement.cpu_node_count, 0);
    for (unsigned i = 0; i < 4 * MODEL_ITEMS_MAX; i++)
        check_linear(model, (i < MODEL_ITEMS_MAX ? i : i * 29) % MODEL_ITEMS_MAX + 1, i);
    assert_true(trial(model).batches);
    unload(model);
}

TEST(fixed_batches)
{
    struct model *one = load("linear_1", ARRAY(F32, 1, 4), ARRAY(F32, 1, 3));
    struct model *four = load("linear_4", ARRAY(F32, 1, 4), ARRAY(F32, 1, 3));

    for (unsigned i = 0; i < 8; i++) {
        check_linear(one, 1, i);
        check_linear(four, i % 4 + 1, i);
    }
    assert_int_equal(run(four, 5), STATUS_BAD_SHAPE);
    assert_false(trial(one).batches);
    assert_true(trial(four).batches);
    check_array(trial(four).outputs[0], ARRAY(F32, 1, 3));
    unload(one);
    unload(four);
}

TEST(padding_has_no_earlier_items)
{
    struct model *model = load("mixing_4", ARRAY(F32, 1, 4), ARRAY(F32, 1, 4));

    for (unsigned i = 0; i < 3; i++) {
        fill(model, 4, 4, i + 1);
        assert_works(run(model, 4));
        check_scaled(model, 1, 4, 2);
    }
    unload(model);
}

TEST(several_inputs_and_outputs)
{
    struct model *model = load("several", ARRAY(F32, 1, 3), ARRAY(F32, 1, 3));

    check_port(model, &model->signature.inputs[1], "ids", "i64 (n, 3)");
    check_port(model, &model->signature.inputs[2], "keep", "u8 (n, 3)");
    model->batch.shapes.inputs[1] = model->batch.outputs[1] = ARRAY(I64, 1, 3);
    model->batch.shapes.inputs[2] = model->batch.outputs[2] = ARRAY(U8, 1, 3);
    for (unsigned turn = 0; turn < 4; turn++) {
        fill(model, 5, 3, turn);
        for (unsigned i = 0; i < 15; i++) {
            ((int64_t *)input(model, i / 3, 1))[i % 3] = -(int64_t)i;
            ((uint8_t *)input(model, i / 3, 2))[i % 3] = (uint8_t)((i + turn) % 4 * 2);
        }
        model->batch.wanted = turn == 3 ? 6 : 7;
        assert_works(run(model, 5));
        for (unsigned i = 0; i < 15; i++) {
            const bool keeps = (i + turn) % 4;

            assert_true(turn == 3 || i / 3 == 1 ||
                        ((float *)output(model, i / 3, 0))[i % 3] ==
                            (keeps ? ((float *)input(model, i / 3, 0))[i % 3] : -(float)i));
            assert_int_equal(((int64_t *)output(model, i / 3, 1))[i % 3], keeps);
            assert_int_equal(((uint8_t *)output(model, i / 3, 2))[i % 3], !keeps);
        }
    }
    model->batch.shapes.inputs[1].type = TYPE_I32;
    assert_int_equal(run(model, 1), STATUS_BAD_SHAPE);
    assert_contains(error.message, "\"ids\" must be i64 (n, 3)");
    unload(model);
}

TEST(free_dimensions)
{
    struct model *model = load("lengths", ARRAY(F32, 1, 1), ARRAY(F32, 1, 1));
    struct model *any = load("any_rank", ARRAY(F32, 2, 3), ARRAY(F32, 2, 3));

    check_port(model, &model->signature.outputs[0], "y", "f32 (n, length)");
    /* There are more shapes than a session keeps, and each comes often enough for a graph. */
    for (unsigned i = 0; i < 400; i++) {
        const unsigned length = i / 5 * 17 % 50 + 1;

        model->batch.shapes.inputs[0] = model->batch.outputs[0] = ARRAY(F32, 1, length);
        check_scaled(model, i / 5 % 3 + 1, length, -1);
    }
    assert_int_equal(any->signature.inputs[0].rank, RANK_UNKNOWN);
    any->batch.shapes.has_batch_axis = false;
    check_scaled(any, 1, 6, -1);
    unload(any);
    unload(model);
}

TEST(floats_become_the_nearest_even_halves)
{
    static const float cases[][2] = {
        {2049, 2048},      {2051, 2052},  {2049.01F, 2050},       {-65519, -65504},
        {65520, INFINITY}, {0x1p-25F, 0}, {0x1.8p-24F, 0x1p-23F}, {NAN, NAN},
    };
    struct model *model = load("half", ARRAY(F32, 1, COUNT(cases)), ARRAY(F32, 1, COUNT(cases)));

    for (unsigned i = 0; i < 2 * COUNT(cases); i++)
        ((float *)input(model, i % 2, 0))[i / 2] = cases[i / 2][0];
    assert_works(run(model, 2));
    for (unsigned i = 0; i < 2 * COUNT(cases); i++) {
        const float value = ((float *)output(model, i % 2, 0))[i / 2];

        assert_true(isnan(cases[i / 2][1]) ? isnan(value) : value == cases[i / 2][1]);
    }
    model->batch.shapes.inputs[0].type = TYPE_F16;
    *(uint16_t *)input(model, 0, 0) = 0x3555;
    assert_works(run(model, 1));
    assert_true(*(float *)output(model, 0, 0) == real_of_half(0x3555));
    unload(model);
}

TEST(weights_come_from_the_bundle)
{
    struct model *model = load("external", ARRAY(F32, 1, 4), ARRAY(F32, 1, 3));

    check_linear(model, 3, 0);
    unload(model);
}

/* The files are in the working directory, where ONNX Runtime would look for them. */
TEST(loading_opens_no_file)
{
    assert_int_equal(chdir(required(getenv("CUBATCH_TEST_MODELS"))), 0);

    struct model *model = try_load("branch_external", PLENTY);
    assert_int_equal(error.status, STATUS_BAD_MODEL);
    assert_contains(error.message, "main graph");
    unload(model);
    model = try_load("compiled", PLENTY);
    assert_int_equal(error.status, STATUS_BAD_MODEL);
    assert_contains(error.message, "EPContext");
    unload(model);
}

TEST(trials_find_the_outputs)
{
    struct model *twice = load("twice", ARRAY(F32, 1, 5), ARRAY(F32, 1, 10));
    struct model *total = load("total", ARRAY(F32, 1, 4), ARRAY(F32, 4));
    struct model *text = load("with_text", ARRAY(F32, 1, 4), ARRAY(F32, 1, 4));

    assert_true(trial(twice).batches);
    check_array(trial(twice).outputs[0], ARRAY(F32, 1, 10));
    assert_false(trial(total).batches);
    check_array(trial(total).outputs[0], ARRAY(F32, 4));
    check_scaled(total, 1, 4, 1);
    assert_int_equal(run(total, 2), STATUS_BAD_SHAPE);
    assert_int_equal(text->signature.outputs[0].type, TYPE_COUNT);
    assert_string_equal(text->placement.cpu_nodes, is_cpu() ? "" : "Cast text\n");
    assert_true(trial(text).batches);
    assert_int_equal(trial(text).outputs[0].type, TYPE_COUNT);
    check_array(trial(text).outputs[1], ARRAY(F32, 1, 4));
    unload(twice);
    unload(total);
    unload(text);
}

TEST(a_size_that_depends_on_the_data_is_refused)
{
    struct model *model = load("nonzero", ARRAY(F32, 1, 4), ARRAY(I64, 2, 0));

    check_array(trial(model).outputs[0], ARRAY(I64, 2, 0));
    for (unsigned i = 0; i < 3; i++)
        assert_works(run(model, 1));
    *(float *)input(model, 0, 0) = 1;
    assert_int_equal(run(model, 1), STATUS_BAD_SHAPE);
    assert_contains(error.message, "\"y\" is i64 (2, 1) where i64 (2, 0) was expected");
    unload(model);
}

TEST(a_failed_run_leaves_the_session_working)
{
    struct model *model = load("reshape", ARRAY(F32, 6), ARRAY(F32, 1, 6));

    model->batch.shapes.has_batch_axis = false;
    model->batch.shapes.inputs[1] = ARRAY(I64, 2);
    for (unsigned i = 0; i < 3; i++) {
        memcpy(input(model, 0, 1), (int64_t[]){6, 1}, 2 * sizeof(int64_t));
        check_scaled(model, 1, 6, 1);
        *(int64_t *)input(model, 0, 1) = 5;
        assert_int_equal(run(model, 1), STATUS_BAD_MODEL);
        assert_contains(error.message, "Reshape node");
        assert_contains(error.message, "cannot be reshaped");
    }
    unload(model);
}

TEST(runs_that_differ_are_not_replayed)
{
    struct model *noise = load("noise", ARRAY(F32, 1, 4), ARRAY(F32, 1, 4));
    struct model *loop = load("loop", ARRAY(F32, 1, 1), ARRAY(F32, 1, 1));
    uint8_t before[4 * sizeof(float)] = {0};

    for (unsigned i = 0; i < 5; i++) {
        check_scaled(loop, 1, 1, 1);
        assert_works(run(noise, 1));
        assert_memory_not_equal(before, output(noise, 0, 0), sizeof before);
        memcpy(before, output(noise, 0, 0), sizeof before);
    }
    unload(noise);
    unload(loop);
}

TEST(models_that_need_the_host)
{
    static const char *const names[] = {"reshaped_by_shape", "pieces"};

    for (unsigned i = 0; i < COUNT(names); i++) {
        const unsigned length = i ? 40 : 4;
        struct model *model = load(names[i], ARRAY(F32, 1, length), ARRAY(F32, 1, length));

        for (unsigned turn = 0; turn < 24; turn++)
            check_scaled(model, turn % 3 * 4 + 1, length, -1);
        unload(model);
    }
}

static _Atomic bool run_has_ended;

static void *keep_interrupting(void *session)
{
    while (!run_has_ended) {
        sleep_ms(20);
        onnx_engine.interrupt(session);
    }
    return NULL;
}

TEST(an_endless_loop_is_interrupted)
{
    pthread_t thread;

    if (!is_cpu())
        skip_because("the other backend's run checks this");

    struct model *model = load("loop", ARRAY(F32, 1, 1), ARRAY(F32, 1, 1));
    *(float *)input(model, 0, 0) = 1e18F;
    assert_int_equal(pthread_create(&thread, NULL, keep_interrupting, model->session), 0);

    const enum status status = run(model, 1);
    run_has_ended = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(status, STATUS_CANCELLED);
    onnx_engine.interrupt(model->session);
    check_scaled(model, 1, 1, 1);
    unload(model);
}

TEST(memory_is_kept_for_the_largest_batch_only)
{
    struct model *model = load("hungry", ARRAY(F32, 1, 1), ARRAY(F32, 1, 1));
    struct model *fresh = load("hungry", ARRAY(F32, 1, 1), ARRAY(F32, 1, 1));

    check_scaled(fresh, 16, 1, 1);
    assert_in_range(fresh->memory.held_bytes, 64 * MIB, 136 * MIB);
    for (unsigned count = 1; count <= 16; count++)
        check_scaled(model, count, 1, 1);
    assert_in_range(model->memory.held_bytes, 64 * MIB, fresh->memory.held_bytes);
    unload(fresh);

    const uint64_t before = allocation_count;
    for (unsigned i = 0; i < 32; i++)
        check_scaled(model, i * 7 % 16 + 1, 1, 1);
    assert_int_equal(allocation_count, before);
    unload(model);
}

/* The limits make the run fail at each of its nodes in turn. */
TEST(out_of_memory_leaves_the_session_working)
{
    struct model *model = load("convolution", ARRAY(F32, 1, 1), ARRAY(F32, 1, 1));
    const uint64_t weights = model->memory.held_bytes;

    for (uint64_t room = 0; room <= 32 * MIB; room += 8 * MIB) {
        model->memory.allowed_bytes = max_u64(weights + room, model->memory.held_bytes);
        assert_int_equal(run(model, 32), STATUS_NO_MEMORY);
        assert_contains(error.message, "there is room for");
        assert_true(model->memory.is_at_limit);
        assert_in_range(model->memory.held_bytes, 0, weights);
        model->memory.allowed_bytes = PLENTY;
        check_scaled(model, room ? 2 : 1, 1, 72);
    }
    device_is_full = true;

    const enum status status = run(model, 32);
    device_is_full = false;
    assert_int_equal(status, STATUS_NO_MEMORY);
    assert_false(model->memory.is_at_limit);
    model->memory.allowed_bytes = weights + 32 * MIB;
    assert_int_equal(run(model, 32), STATUS_NO_MEMORY);
    model->memory.allowed_bytes = PLENTY;
    check_scaled(model, 32, 1, 72);
    unload(model);
}

TEST(weights_count)
{
    struct model *model = load("heavy", ARRAY(F32, 1, 1), ARRAY(F32, 1, 1));

    assert_in_range(model->memory.held_bytes, 16 * MIB, 20 * MIB);
    check_scaled(model, 3, 1, 1);
    unload(model);
    model = try_load("heavy", 12 * MIB);
    assert_int_equal(error.status, STATUS_NO_MEMORY);
    unload(model);
}

TEST(ports_past_the_limits_are_refused)
{
    struct model *model = try_load("many_inputs", PLENTY);

    assert_int_equal(error.status, STATUS_BAD_MODEL);
    assert_contains(error.message, "17 inputs");
    unload(model);
    model = try_load("long_name", PLENTY);
    assert_int_equal(error.status, STATUS_BAD_MODEL);
    assert_contains(error.message, "more than 127 bytes");
    unload(model);
}

static void *load_and_run(void *left)
{
    for (unsigned turn = 0; turn < 3; turn++) {
        struct model **model = left;

        if (!*model)
            *model = load("linear", ARRAY(F32, 1, 4), ARRAY(F32, 1, 3));
        for (unsigned i = 0; i < 40; i++)
            check_linear(*model, i * 11 % 32 + 1, turn);
        if (turn < 2) {
            unload(*model);
            *model = NULL;
        }
    }
    return NULL;
}

TEST(sessions_run_together_and_change_threads)
{
    struct model *models[3] = {NULL};
    pthread_t threads[COUNT(models)];

    for (unsigned i = 0; i < COUNT(models); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, load_and_run, &models[i]), 0);
    for (unsigned i = 0; i < COUNT(models); i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        for (unsigned count = 1; count <= MODEL_ITEMS_MAX; count += 9)
            check_linear(models[i], count, i);
        unload(models[i]);
    }
}

TEST(unloading_gave_everything_back)
{
    assert_true(allocation_count > 0);
    assert_int_equal(release_count, allocation_count);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_free_batch_of_every_size),
        cmocka_unit_test(fixed_batches),
        cmocka_unit_test(padding_has_no_earlier_items),
        cmocka_unit_test(several_inputs_and_outputs),
        cmocka_unit_test(free_dimensions),
        cmocka_unit_test(floats_become_the_nearest_even_halves),
        cmocka_unit_test(weights_come_from_the_bundle),
        cmocka_unit_test(loading_opens_no_file),
        cmocka_unit_test(trials_find_the_outputs),
        cmocka_unit_test(a_size_that_depends_on_the_data_is_refused),
        cmocka_unit_test(a_failed_run_leaves_the_session_working),
        cmocka_unit_test(runs_that_differ_are_not_replayed),
        cmocka_unit_test(models_that_need_the_host),
        cmocka_unit_test(an_endless_loop_is_interrupted),
        cmocka_unit_test(memory_is_kept_for_the_largest_batch_only),
        cmocka_unit_test(out_of_memory_leaves_the_session_working),
        cmocka_unit_test(weights_count),
        cmocka_unit_test(ports_past_the_limits_are_refused),
        cmocka_unit_test(sessions_run_together_and_change_threads),
        cmocka_unit_test(unloading_gave_everything_back),
    };
    const int exit_code = onnx_fixture_begin(argc, argv);

    if (exit_code)
        return exit_code;
    count_allocations();
    return onnx_fixture_end(cmocka_run_group_tests(tests, NULL, NULL));
}
