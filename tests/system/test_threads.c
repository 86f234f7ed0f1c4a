/* Many threads and processes at once. cmocka's checks stay in the main thread. */
#include "tests/support/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define CROWD 64
#define PRODUCERS 4
#define CONSUMERS 3
#define JOBS_EACH 3000
#define BYTES 512

struct task {
    pthread_t thread;
    void *(*run)(void *task);
    cubatch *gpu; /* NULL for a connection of its own */
    unsigned index;
    bool right;
};

static void run_tasks(struct task *tasks, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        tasks[i].index = i;
        assert_int_equal(pthread_create(&tasks[i].thread, NULL, tasks[i].run, &tasks[i]), 0);
    }
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(pthread_join(tasks[i].thread, NULL), 0);
    for (unsigned i = 0; i < count; i++)
        assert_true(tasks[i].right);
}

/* CUBATCH_TEST_ROUNDS makes the crowd stay long enough to be watched from outside. */
static unsigned rounds(void)
{
    const char *text = getenv("CUBATCH_TEST_ROUNDS");

    return text ? (unsigned)strtoul(text, NULL, 10) : 24;
}

static void *run_mixed(void *argument)
{
    struct task *task = argument;
    cubatch *own = NULL;

    task->right = (task->gpu || !cubatch_connect(fixture_daemon.socket, &own)) &&
                  run_mixed_jobs(own ? own : task->gpu, task->index, rounds());
    cubatch_close(own);
    return NULL;
}

TEST(threads_and_processes_at_once)
{
    const double completed = test_daemon_number(&fixture_daemon, "jobs", "completed");
    struct task tasks[CROWD];
    pid_t children[CROWD];
    int gate[2];
    char byte = 0;

    /* Each child connects, then waits until all 64 are connected. */
    assert_int_equal(pipe(gate), 0);
    for (unsigned i = 0; i < CROWD; i++) {
        cubatch *gpu = NULL;

        children[i] = fork();
        if (children[i] == 0)
            _exit(close(gate[1]) || cubatch_connect(fixture_daemon.socket, &gpu) ||
                  read(gate[0], &byte, 1) != 0 || !run_mixed_jobs(gpu, 1000 + i, rounds()));
    }
    assert_status_becomes(&fixture_daemon, NULL, "clients", CROWD);

    cubatch *gpu = connect_to(&fixture_daemon);
    for (unsigned i = 0; i < CROWD; i++)
        tasks[i] = (struct task){.run = run_mixed, .gpu = gpu};
    assert_int_equal(close(gate[0]) | close(gate[1]), 0);
    run_tasks(tasks, CROWD);
    for (unsigned i = 0; i < CROWD; i++)
        assert_true(child_succeeded(children[i]));
    cubatch_close(gpu);
    assert_int_equal(test_daemon_number(&fixture_daemon, "jobs", "completed") - completed,
                     2 * CROWD * rounds());
    assert_true(test_daemon_number(&fixture_daemon, "batches", "shared") > 0);
}

TEST(threads_that_each_connect)
{
    struct task tasks[16];

    for (unsigned i = 0; i < COUNT(tasks); i++)
        tasks[i] = (struct task){.run = run_mixed};
    run_tasks(tasks, COUNT(tasks));
}

static struct {
    cubatch_pipeline *stats;
    uint8_t *bytes;
    struct cubatch_stats expected[BYTES];
    atomic_int seen[PRODUCERS * JOBS_EACH];
    atomic_int left;
} flow;

static void *produce(void *argument)
{
    struct task *task = argument;

    task->right = true;
    for (uint64_t i = 0; i < JOBS_EACH && task->right; i++) {
        const uint64_t tag = i * PRODUCERS + task->index;
        struct cubatch_job job = bytes_job(flow.bytes, tag % BYTES);

        job.pipeline = flow.stats;
        job.tag = tag;
        task->right = !cubatch_submit(task->gpu, &job, 1, NULL, -1);
    }
    return NULL;
}

/* The first consumer sleeps in poll, and the others in reap. */
static void *consume(void *argument)
{
    struct task *task = argument;
    const bool polls = task->index == PRODUCERS;
    struct pollfd watched = {.events = POLLIN};
    struct cubatch_result results[7];
    size_t count = 0;

    task->right = !cubatch_poll_fd(task->gpu, &watched.fd);
    while (task->right && atomic_load(&flow.left) > 0) {
        task->right = (!polls || poll(&watched, 1, 50) >= 0) &&
                      !cubatch_reap(task->gpu, results, COUNT(results), &count, polls ? 0 : 50);
        for (size_t i = 0; i < count; i++) {
            task->right &=
                stats_are_equal(&results[i].record.stats, &flow.expected[results[i].tag % BYTES]);
            atomic_fetch_add(&flow.seen[results[i].tag], 1);
        }
        atomic_fetch_sub(&flow.left, (int)count);
    }
    return NULL;
}

/* More jobs at a time than the blocking calls have slots, so they must wait for each other. */
static void *run_many(void *argument)
{
    struct task *task = argument;
    const size_t count = 1500;
    struct cubatch_job *jobs = required(calloc(count, sizeof *jobs));
    struct cubatch_result *results = required(calloc(count, sizeof *results));
    void *region = NULL;

    for (size_t i = 0; i < count; i++)
        jobs[i] = bytes_job(flow.bytes, i % BYTES);
    task->right = !cubatch_region_alloc(task->gpu, 4096, &region) &&
                  !cubatch_run_many(task->gpu, "stats", jobs, count, results) &&
                  !cubatch_region_free(task->gpu, region);
    for (size_t i = 0; i < count; i++)
        task->right &= stats_are_equal(&results[i].record.stats, &flow.expected[i % BYTES]);
    free(results);
    free(jobs);
    return NULL;
}

TEST(every_kind_of_call_on_one_connection)
{
    struct task tasks[PRODUCERS + CONSUMERS + 4];
    cubatch *gpu = connect_to(&fixture_daemon);
    uint64_t seed = 1;

    flow.stats = open_pipeline(gpu, "stats");
    flow.bytes = new_region(gpu, BYTES);
    random_fill_runs(&seed, flow.bytes, BYTES);
    for (size_t size = 0; size < BYTES; size++)
        flow.expected[size] = reference_stats(flow.bytes, size);
    atomic_store(&flow.left, PRODUCERS * JOBS_EACH);
    for (unsigned i = 0; i < COUNT(tasks); i++)
        tasks[i] = (struct task){.run = i < PRODUCERS               ? produce
                                        : i < PRODUCERS + CONSUMERS ? consume
                                                                    : run_many,
                                 .gpu = gpu};
    run_tasks(tasks, COUNT(tasks));
    for (size_t i = 0; i < COUNT(flow.seen); i++)
        assert_int_equal(atomic_load(&flow.seen[i]), 1);
    cubatch_close(gpu);
}

struct blurrer {
    pthread_t thread;
    cubatch *gpu;
    uint32_t number;
    bool right;
};

static void *blur_often(void *argument)
{
    struct blurrer *own = argument;
    const struct shape in = shape_make(FORMAT_RGB, 3 + 7 * own->number, 90 - 2 * own->number, 3);
    uint8_t *bytes = required(malloc(2 * in.size));
    uint64_t seed = own->number;
    struct shape out;
    char text[32];

    (void)snprintf(text, sizeof text, "blur=%u", 2 * own->number + 1);
    random_fill(&seed, bytes, in.size);
    uint8_t *alone = required(reference_run(text, &in, bytes, &out));
    const struct cubatch_job job = image_job(&in, bytes, bytes + in.size, in.size);

    own->right = true;
    for (int round = 0; round < 4; round++) {
        memset(bytes + in.size, 0, in.size);
        own->right &= !cubatch_run(own->gpu, text, &job, NULL) &&
                      memcmp(bytes + in.size, alone, in.size) == 0;
    }
    free(alone);
    free(bytes);
    return NULL;
}

TEST(each_thread_has_its_own_blur_and_size)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct blurrer all[32];

    for (uint32_t i = 0; i < COUNT(all); i++) {
        all[i] = (struct blurrer){.gpu = gpu, .number = i};
        assert_int_equal(pthread_create(&all[i].thread, NULL, blur_often, &all[i]), 0);
    }
    for (size_t i = 0; i < COUNT(all); i++)
        assert_true(pthread_join(all[i].thread, NULL) == 0 && all[i].right);
    cubatch_close(gpu);
}

FIXTURE_MAIN(cmocka_unit_test(each_thread_has_its_own_blur_and_size),
             cmocka_unit_test(threads_and_processes_at_once),
             cmocka_unit_test(threads_that_each_connect),
             cmocka_unit_test(every_kind_of_call_on_one_connection))
