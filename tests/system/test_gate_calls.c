/* The steps when and encode through the C API: layouts, each kind of memory, and jobs that stop. */
#include "tests/support/fixture.h"

#define SIDE 32U
#define PICTURE_BYTES ((size_t)SIDE * SIDE)
#define FILE_ROOM (1024 + 3 * PICTURE_BYTES)
#define ITEMS 3U
#define STALE 0xA5

enum {
    MIRROR,
    BOX,
    LEVELS,
    JPEG,
    RESULTS
};

static const char text[] =
    "when=box,flip=h[mirror]; bbox[box]; when=box,stats[levels]; when=box,encode=jpeg[file]";

/* A stack whose first item is black, so that its gate is closed. */
struct scene {
    uint8_t in[ITEMS][SIDE][SIDE];
    uint8_t mirrors[ITEMS][SIDE][SIDE + 5];
    struct cubatch_bbox boxes[ITEMS];
    struct cubatch_stats levels[ITEMS];
    uint8_t files[ITEMS][FILE_ROOM];
    struct cubatch_layout layouts[ITEMS][RESULTS];
    struct cubatch_output outputs[RESULTS];
    struct cubatch_extension extension;
};

static struct cubatch_job gray_job(const void *pixels, uint32_t side, uint32_t items)
{
    return (struct cubatch_job){.format = CUBATCH_GRAY,
                                .width = side,
                                .height = side,
                                .input = {{.data = pixels, .size = (uint64_t)items * side * side}}};
}

static struct cubatch_job set_scene(struct scene *scene, cubatch_pipeline *pipeline)
{
    struct cubatch_job job = gray_job(scene->in, SIDE, ITEMS);

    memset(scene, STALE, sizeof *scene);
    for (unsigned item = 0; item < ITEMS; item++)
        for (unsigned i = 0; i < PICTURE_BYTES; i++)
            scene->in[item][i / SIDE][i % SIDE] = (uint8_t)(item * i * i);
    scene->outputs[MIRROR] = (struct cubatch_output){
        .data = scene->mirrors, .size = sizeof scene->mirrors, .pitch = sizeof **scene->mirrors};
    scene->outputs[BOX] =
        (struct cubatch_output){.data = scene->boxes, .size = sizeof scene->boxes};
    scene->outputs[LEVELS] =
        (struct cubatch_output){.data = scene->levels, .size = sizeof scene->levels};
    scene->outputs[JPEG] =
        (struct cubatch_output){.data = scene->files, .size = sizeof scene->files};
    scene->extension = (struct cubatch_extension){.stack = ITEMS,
                                                  .outputs = scene->outputs,
                                                  .output_count = RESULTS,
                                                  .layouts = scene->layouts[0],
                                                  .layout_count = ITEMS * RESULTS};
    job.pipeline = pipeline;
    job.extension = &scene->extension;
    return job;
}

static void assert_stale(const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        assert_int_equal(((const uint8_t *)bytes)[i], STALE);
}

/* The file must be what a plain job gives, which has no layouts. */
static void assert_file(cubatch *gpu, const void *picture, const uint8_t *file,
                        const struct cubatch_layout *layout)
{
    struct cubatch_job job = gray_job(picture, SIDE, 1);
    struct cubatch_result result;
    uint8_t alone[FILE_ROOM];

    memset(alone, STALE, sizeof alone);
    job.output = (struct cubatch_output){.data = alone, .size = sizeof alone};
    assert_ok(cubatch_run(gpu, "encode=jpeg", &job, &result));
    assert_int_equal(result.shape.format, CUBATCH_JPEG);
    assert_in_range(result.shape.size, 4, FILE_ROOM - 1);
    assert_memory_equal(alone, "\xFF\xD8", 2);
    assert_memory_equal(alone + result.shape.size - 2, "\xFF\xD9", 2);
    assert_stale(alone + result.shape.size, FILE_ROOM - result.shape.size);
    assert_int_equal(layout->size, result.shape.size);
    assert_int_equal(layout->dimensions[0], result.shape.size);
    assert_int_equal(layout->capacity, FILE_ROOM);
    assert_memory_equal(file, alone, FILE_ROOM);
}

static void check_scene(cubatch *gpu, const struct scene *scene,
                        const struct cubatch_result *result)
{
    static const struct cubatch_stats empty;

    assert_int_equal(result->status, CUBATCH_OK);
    assert_int_equal(result->shape.size, 0);
    for (unsigned item = 0; item < ITEMS; item++) {
        for (unsigned i = 0; i < RESULTS; i++) {
            const bool is_skipped = item == 0 && i != BOX;

            assert_int_equal(scene->layouts[item][i].flags, is_skipped ? CUBATCH_SKIPPED : 0);
            assert_int_equal(scene->layouts[item][i].size == 0, is_skipped);
        }
        assert_int_equal(scene->boxes[item].nonzero == 0, item == 0);
    }
    assert_stale(scene->mirrors[0], sizeof scene->mirrors[0]);
    assert_stale(scene->files[0], FILE_ROOM);
    assert_memory_equal(&scene->levels[0], &empty, sizeof empty);
    for (unsigned item = 1; item < ITEMS; item++) {
        for (unsigned y = 0; y < SIDE; y++) {
            for (unsigned x = 0; x < SIDE; x++)
                assert_int_equal(scene->mirrors[item][y][x], scene->in[item][y][SIDE - 1 - x]);
            assert_stale(&scene->mirrors[item][y][SIDE], sizeof **scene->mirrors - SIDE);
        }
        assert_int_equal(scene->levels[item].count, PICTURE_BYTES);
        assert_file(gpu, scene->in[item], scene->files[item], &scene->layouts[item][JPEG]);
    }
}

static struct cubatch_result submit_and_reap(cubatch *gpu, const struct cubatch_job *job)
{
    struct cubatch_result result;
    size_t count = 0;

    assert_ok(cubatch_submit(gpu, job, 1, &count, -1));
    assert_ok(cubatch_reap(gpu, &result, 1, &count, -1));
    assert_int_equal(count, 1);
    return result;
}

TEST(ordinary_memory_gets_only_the_real_results)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    static struct scene scene;
    const struct cubatch_job job = set_scene(&scene, NULL);
    struct cubatch_layout described[CUBATCH_RESULTS_MAX];
    struct cubatch_result result;
    size_t count = 0;

    assert_ok(cubatch_describe_results(gpu, text, &job, described, &count));
    assert_int_equal(described[MIRROR].size, PICTURE_BYTES);
    assert_int_equal(described[JPEG].format, CUBATCH_JPEG);
    assert_int_equal(described[JPEG].size, FILE_ROOM);
    assert_ok(cubatch_run(gpu, text, &job, &result));
    check_scene(gpu, &scene, &result);
    cubatch_close(gpu);
}

TEST(so_does_a_region)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct scene *scene = (void *)new_region(gpu, sizeof *scene);
    const struct cubatch_job job = set_scene(scene, open_pipeline(gpu, text));
    const struct cubatch_result result = submit_and_reap(gpu, &job);

    check_scene(gpu, scene, &result);
    cubatch_close(gpu);
}

TEST(so_do_resident_buffers)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    static struct scene scene;
    struct cubatch_job job = set_scene(&scene, NULL);
    const size_t size = offsetof(struct scene, layouts);
    struct cubatch_result result;
    cubatch_buffer buffer = 0;

    assert_ok(cubatch_buffer_alloc(gpu, size, &buffer));
    assert_ok(cubatch_buffer_upload(gpu, buffer, 0, &scene, size));
    job.input[0] = (struct cubatch_input){.buffer = buffer, .size = sizeof scene.in};
    for (struct cubatch_output *output = scene.outputs; output < scene.outputs + RESULTS;
         output++) {
        output->buffer = buffer;
        output->offset = (uint64_t)((uint8_t *)output->data - (uint8_t *)&scene);
        output->data = NULL;
    }
    assert_ok(cubatch_run(gpu, text, &job, &result));
    assert_ok(cubatch_buffer_download(gpu, buffer, 0, &scene, size));
    check_scene(gpu, &scene, &result);
    cubatch_close(gpu);
}

TEST(a_job_that_could_misread_its_outputs_is_refused)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    static struct scene scene;
    struct cubatch_job job = set_scene(&scene, NULL);

    scene.extension.layout_count--;
    assert_fails(cubatch_run(gpu, text, &job, NULL), CUBATCH_BAD_REQUEST, "room for 12,");
    scene.extension.layout_count = scene.extension.stack = 0;
    assert_fails(cubatch_run(gpu, text, &job, NULL), CUBATCH_BAD_REQUEST, "room for 4,");

    job = gray_job(scene.in, SIDE, 1);
    job.output = (struct cubatch_output){.data = scene.files, .size = FILE_ROOM - 1};
    assert_fails(cubatch_run(gpu, "encode=jpeg", &job, NULL), CUBATCH_BAD_SHAPE, "too short");
    job.output.size++;
    job.pipeline = open_pipeline(gpu, "encode=jpeg");
    job.flags = CUBATCH_MORE_FOLLOWS;
    assert_fails(cubatch_run(gpu, NULL, &job, NULL), CUBATCH_BAD_REQUEST, "not pieces");
    cubatch_close(gpu);
}

TEST(records_need_no_layouts)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    static struct scene scene;
    const struct cubatch_job job = set_scene(&scene, NULL);

    scene.extension = (struct cubatch_extension){
        .stack = ITEMS, .outputs = scene.outputs + BOX, .output_count = 2};
    assert_ok(cubatch_run(gpu, "bbox[box]; when=box,stats[levels]", &job, NULL));
    for (unsigned item = 0; item < ITEMS; item++)
        assert_int_equal(scene.levels[item].count, item ? PICTURE_BYTES : 0);
    cubatch_close(gpu);
}

/* Every job is in the ring before the first has passed its gate. */
TEST(jobs_share_batches_after_their_gates)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_pipeline *pipeline = open_pipeline(gpu, "bbox[box]; when=box,stats[levels]");
    struct cubatch_job jobs[100];
    struct cubatch_result results[COUNT(jobs)];
    struct scene *scenes = (void *)new_region(gpu, COUNT(jobs) * sizeof *scenes);
    const double before = test_daemon_number(&fixture_daemon, "batches", "launched");

    for (unsigned i = 0; i < COUNT(jobs); i++) {
        (void)set_scene(&scenes[i], pipeline);
        scenes[i].extension =
            (struct cubatch_extension){.outputs = scenes[i].outputs + BOX, .output_count = 2};
        jobs[i] = gray_job(scenes[i].in[i % 2], SIDE, 1);
        jobs[i].pipeline = pipeline;
        jobs[i].extension = &scenes[i].extension;
    }
    assert_ok(cubatch_run_many(gpu, NULL, jobs, COUNT(jobs), results));
    for (unsigned i = 0; i < COUNT(jobs); i++)
        assert_int_equal(scenes[i].levels[0].count, i % 2 ? PICTURE_BYTES : 0);
    assert_in_range(test_daemon_number(&fixture_daemon, "batches", "launched") - before, 2,
                    COUNT(jobs) - 1);
    cubatch_close(gpu);
}

/* The work behind the gate takes far longer than the test waits for anything else. */
TEST(a_job_can_stop_behind_its_gate)
{
    static const char slow[] = "bbox[box]; when=box,resize=8000x8000,blur=255,blur=255,blur=255,"
                               "blur=255,blur=255,blur=255,blur=255,blur=255,stats[levels]";
    cubatch *gpu = connect_to(&fixture_daemon);
    struct scene *scene = (void *)new_region(gpu, sizeof *scene);
    struct cubatch_job job = set_scene(scene, open_pipeline(gpu, slow));
    struct cubatch_result result;
    size_t count = 0;

    scene->extension.outputs += BOX;
    scene->extension.output_count = 2;
    job.time_limit_ms = 20;
    assert_int_equal(submit_and_reap(gpu, &job).status, CUBATCH_TIMEOUT);

    const double sliced = test_daemon_number(&fixture_daemon, "batches", "sliced");
    job.time_limit_ms = 0;
    assert_ok(cubatch_submit(gpu, &job, 1, &count, -1));
    while (test_daemon_number(&fixture_daemon, "batches", "sliced") == sliced)
        sleep_ms(1);
    assert_ok(cubatch_cancel_all(gpu));
    assert_ok(cubatch_reap(gpu, &result, 1, &count, -1));
    assert_int_equal(result.status, CUBATCH_CANCELLED);
    cubatch_close(gpu);
}

FIXTURE_MAIN(cmocka_unit_test(ordinary_memory_gets_only_the_real_results),
             cmocka_unit_test(so_does_a_region), cmocka_unit_test(so_do_resident_buffers),
             cmocka_unit_test(a_job_that_could_misread_its_outputs_is_refused),
             cmocka_unit_test(records_need_no_layouts),
             cmocka_unit_test(jobs_share_batches_after_their_gates),
             cmocka_unit_test(a_job_can_stop_behind_its_gate))
