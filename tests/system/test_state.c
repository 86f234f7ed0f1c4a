/* Pipelines that keep state from frame to frame. */
#include "tests/support/camera.h"
#include "tests/support/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CAMERAS_MAX 32

static bool is_on_gpu(void)
{
    return strcmp(fixture_backend, "cuda") == 0;
}

/* Runs a gray frame of one value, and returns the first sample that comes out. */
static int run_flat(cubatch *gpu, cubatch_pipeline *pipeline, uint32_t side, uint8_t value,
                    uint32_t flags)
{
    const struct shape shape = shape_make(FORMAT_GRAY, side, side, 1);
    uint8_t *in = memset(required(malloc(2 * shape.size)), value, shape.size);
    struct cubatch_job job = image_job(&shape, in, in + shape.size, shape.size);

    job.pipeline = pipeline;
    job.flags = flags;

    const int status = cubatch_run(gpu, pipeline ? NULL : "diff", &job, NULL);
    const struct cubatch_stats made = reference_stats(in + shape.size, status ? 0 : shape.size);
    free(in);
    assert_int_equal(made.min, made.max);
    return status ? -status : (int)made.min;
}

TEST(each_open_pipeline_has_a_state_of_its_own)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_pipeline *first = open_pipeline(gpu, "diff");
    cubatch_pipeline *second = open_pipeline(gpu, "diff");
    cubatch_pipeline *both = open_pipeline(gpu, "diff,background=0.5");

    assert_int_equal(run_flat(gpu, first, 9, 100, 0), 0);
    assert_int_equal(run_flat(gpu, second, 9, 10, 0), 0);
    assert_int_equal(run_flat(gpu, first, 9, 70, 0), 30);
    assert_int_equal(run_flat(gpu, second, 9, 15, 0), 5);
    assert_int_equal(run_flat(gpu, first, 9, 1, CUBATCH_FIRST_FRAME), 0);
    assert_int_equal(run_flat(gpu, first, 9, 9, CUBATCH_MORE_FOLLOWS), -CUBATCH_BAD_REQUEST);
    assert_int_equal(run_flat(gpu, first, 9, 4, 0), 3);
    /* Another size starts afresh, whether or not it fits the same slab. */
    for (uint32_t side = 10; side < 2000; side *= 11) {
        assert_int_equal(run_flat(gpu, first, side, 50, 0), 0);
        assert_int_equal(run_flat(gpu, first, side, 57, 0), 7);
    }
    assert_int_equal(run_flat(gpu, both, 9, 0, 0), 0);
    assert_int_equal(run_flat(gpu, both, 9, 100, 0), 50);
    assert_int_equal(run_flat(gpu, both, 9, 110, 0), 20);
    cubatch_close(gpu);
    assert_status_becomes(&fixture_daemon, "buffers", "device_bytes", 0);
}

TEST(a_text_keeps_its_state_however_many_others_are_used)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    char text[128] = "stats";

    assert_int_equal(run_flat(gpu, NULL, 3, 20, 0), 0);
    for (size_t length = strlen(text); length < 100; length++) {
        text[length] = ' ';
        assert_ok(cubatch_run(gpu, text, (struct cubatch_job[]){bytes_job("x", 1)}, NULL));
    }
    assert_int_equal(run_flat(gpu, NULL, 3, 26, 0), 6);
    cubatch_close(gpu);
}

struct first_use {
    pthread_t thread;
    cubatch *gpu;
    uint8_t in;
    uint8_t out;
    int status;
};

static void *run_one_pixel(void *argument)
{
    struct first_use *use = argument;
    const struct shape shape = shape_make(FORMAT_GRAY, 1, 1, 1);
    const struct cubatch_job job = image_job(&shape, &use->in, &use->out, 1);

    use->status = cubatch_run(use->gpu, "diff", &job, NULL);
    return NULL;
}

TEST(threads_that_first_use_a_text_at_once_share_one_state)
{
    const pid_t worker = worker_of(&fixture_daemon);
    cubatch *gpu = connect_to(&fixture_daemon);
    struct first_use uses[4];
    int first_frames = 0;

    /* No pipeline opens while the worker is paused, so every thread finds the text unopened. */
    assert_int_equal(kill(worker, SIGSTOP), 0);
    for (unsigned i = 0; i < COUNT(uses); i++) {
        uses[i] = (struct first_use){.gpu = gpu, .in = (uint8_t)(10 + 20 * i)};
        assert_int_equal(pthread_create(&uses[i].thread, NULL, run_one_pixel, &uses[i]), 0);
    }
    sleep_ms(100);
    assert_int_equal(kill(worker, SIGCONT), 0);
    for (unsigned i = 0; i < COUNT(uses); i++) {
        assert_int_equal(pthread_join(uses[i].thread, NULL), 0);
        assert_int_equal(uses[i].status, CUBATCH_OK);
        /* The frames all differ, so only the first frame of a state gives 0. */
        first_frames += uses[i].out == 0;
    }
    assert_int_equal(first_frames, 1);
    cubatch_close(gpu);
}

TEST(state_spills_and_has_a_quota)
{
    cubatch_pipeline *pipelines[5];
    struct test_daemon daemon;

    assert_true(
        test_daemon_start(&daemon, fixture_backend, "--device-memory 5M --user-spilled-memory 8M"));
    cubatch *gpu = connect_to(&daemon);
    for (int i = 0; i < 5; i++)
        pipelines[i] = open_pipeline(gpu, "diff");
    for (int round = 0; round < 3; round++)
        for (int i = 0; i < 4; i++)
            assert_int_equal(run_flat(gpu, pipelines[i], 300, (uint8_t)(round * (i + 1)), 0),
                             round ? i + 1 : 0);
    assert_true(test_daemon_number(&daemon, "buffers", "spills") > 0);
    assert_int_equal(run_flat(gpu, pipelines[4], 300, 1, 0), -CUBATCH_QUOTA);
    assert_contains(cubatch_last_error(), "--user-spilled-memory");
    /* A frame that can never fit is refused, and the stream goes on. */
    assert_int_equal(run_flat(gpu, pipelines[0], 1200, 1, 0), -CUBATCH_NO_MEMORY);
    assert_int_equal(run_flat(gpu, pipelines[0], 300, 9, 0), 7);
    cubatch_pipeline_close(pipelines[0]);
    assert_int_equal(run_flat(gpu, pipelines[4], 300, 1, 0), 0);
    assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);
    for (int i = 1; i < 5; i++)
        assert_int_equal(run_flat(gpu, pipelines[i], 300, 20, 0), i < 4 ? 20 - 2 * (i + 1) : 19);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

#define LARGE_SIDE 2000U

/* Submits a large frame while the worker is paused, so that it cannot start before it has expired
 * or been cancelled. Returns its status. */
static int abandon_large_frame(cubatch *gpu, cubatch_pipeline *pipeline, bool cancels)
{
    const struct shape shape = shape_make(FORMAT_GRAY, LARGE_SIDE, LARGE_SIDE, 1);
    const pid_t worker = worker_of(&fixture_daemon);
    uint8_t *memory = new_region(gpu, 2 * shape.size);
    struct cubatch_job job = image_job(&shape, memory, memory + shape.size, shape.size);
    struct cubatch_result result;
    size_t count = 0;

    job.pipeline = pipeline;
    job.deadline_ms = !cancels;
    assert_int_equal(kill(worker, SIGSTOP), 0);
    sleep_ms(50);
    assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0));
    if (cancels)
        assert_ok(cubatch_cancel_all(gpu));
    sleep_ms(20);
    assert_int_equal(kill(worker, SIGCONT), 0);
    assert_ok(cubatch_reap(gpu, &result, 1, &count, -1));
    assert_ok(cubatch_region_free(gpu, memory));
    return result.status;
}

TEST(a_larger_frame_that_fails_leaves_the_state_as_it_was)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_pipeline *pipeline = open_pipeline(gpu, "diff");
    struct test_daemon daemon;

    assert_int_equal(run_flat(gpu, pipeline, 64, 10, 0), 0);
    assert_int_equal(abandon_large_frame(gpu, pipeline, false), CUBATCH_EXPIRED);
    assert_int_equal(run_flat(gpu, pipeline, 64, 30, 0), 20);
    assert_int_equal(abandon_large_frame(gpu, pipeline, true), CUBATCH_CANCELLED);
    assert_int_equal(run_flat(gpu, pipeline, 64, 35, 0), 5);
    cubatch_close(gpu);

    assert_true(test_daemon_start(&daemon, fixture_backend, "--user-spilled-memory 4M"));
    gpu = connect_to(&daemon);
    assert_int_equal(run_flat(gpu, NULL, 64, 10, 0), 0);
    assert_int_equal(run_flat(gpu, NULL, LARGE_SIDE, 1, 0), -CUBATCH_QUOTA);
    assert_int_equal(run_flat(gpu, NULL, 64, 30, 0), 20);
    assert_int_equal(run_flat(gpu, NULL, LARGE_SIDE, 1, 0), -CUBATCH_QUOTA);
    assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);
    assert_int_equal(run_flat(gpu, NULL, 64, 37, 0), 7);
    /* This state takes the whole quota. It fits, because it replaces the smaller one. */
    assert_int_equal(run_flat(gpu, NULL, 1400, 1, 0), 0);
    assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);
    assert_int_equal(run_flat(gpu, NULL, 1400, 4, 0), 3);
    assert_status_becomes(&daemon, "buffers", "device_bytes", 4 * MIB);
    cubatch_close(gpu);
    assert_true(test_daemon_stop(&daemon, SIGTERM));
}

struct crowd {
    atomic_bool stop;
    _Atomic uint64_t frames[CAMERAS_MAX];
};

/* Waits until each camera from `first` on has had that many more records checked. */
static void let_them_run(struct crowd *crowd, unsigned first, unsigned count, unsigned frames)
{
    for (unsigned i = first; i < count; i++) {
        const uint64_t wanted = atomic_load(&crowd->frames[i]) + frames;

        for (int waited = 0; waited < 60000 && atomic_load(&crowd->frames[i]) < wanted; waited++)
            sleep_ms(1);
        assert_true(atomic_load(&crowd->frames[i]) >= wanted);
    }
}

TEST(cameras_stay_right_while_others_and_the_worker_are_killed)
{
    const struct shape frame =
        is_on_gpu() ? shape_make(FORMAT_NV12, 1920, 1080, 3) : shape_make(FORMAT_NV12, 96, 54, 3);
    const unsigned count = is_on_gpu() ? CAMERAS_MAX : 4;
    struct crowd *crowd =
        mmap(NULL, sizeof *crowd, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t children[CAMERAS_MAX];
    struct test_daemon daemon;
    uint64_t seed = 1;

    assert_true(crowd != MAP_FAILED && test_daemon_start(&daemon, fixture_backend, NULL));
    for (unsigned i = 0; i < count; i++) {
        struct camera camera;

        if ((children[i] = fork()) != 0)
            continue;
        for (bool right = camera_open(&camera, daemon.socket, &frame, i);
             !atomic_load(&crowd->stop);) {
            if (!right || !camera_step(&camera, 1 + i % 4))
                _exit(EXIT_FAILURE);
            atomic_fetch_add(&crowd->frames[i], 1);
        }
        _exit(EXIT_SUCCESS);
    }
    let_them_run(crowd, 0, count, 2 * CAMERA_FRAMES);
    assert_false(kill(children[0], SIGKILL) || kill(children[1], SIGSTOP));
    let_them_run(crowd, 2, count, 2 * CAMERA_FRAMES);
    for (int kills = 1; kills <= (is_on_gpu() ? 3 : 15); kills++) {
        sleep_ms(random_below(&seed, 40));
        assert_int_equal(kill(worker_of(&daemon), SIGKILL), 0);
        assert_status_becomes(&daemon, "worker", "restarts", kills);
        assert_status_becomes(&daemon, NULL, "ready", 1);
        sleep_ms(is_on_gpu() ? 500 : 0);
        /* A job that is running at eight kills fails, and on a slow machine one could be. */
        if (kills % 3 == 0)
            let_them_run(crowd, 2, count, 1);
    }
    assert_int_equal(kill(children[1], SIGCONT), 0);
    let_them_run(crowd, 1, count, 2 * CAMERA_FRAMES);
    atomic_store(&crowd->stop, true);
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(child_succeeded(children[i]), i > 0);
    assert_true(munmap(crowd, sizeof *crowd) == 0 && test_daemon_stop(&daemon, SIGTERM));
}

FIXTURE_MAIN(cmocka_unit_test(each_open_pipeline_has_a_state_of_its_own),
             cmocka_unit_test(a_text_keeps_its_state_however_many_others_are_used),
             cmocka_unit_test(threads_that_first_use_a_text_at_once_share_one_state),
             cmocka_unit_test(state_spills_and_has_a_quota),
             cmocka_unit_test(a_larger_frame_that_fails_leaves_the_state_as_it_was),
             cmocka_unit_test(cameras_stay_right_while_others_and_the_worker_are_killed))
