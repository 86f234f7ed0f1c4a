/* Users' kernels that behave: launched, as steps, and with deadlines and cancellation. */
#include "tests/support/stage.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define SIZE 1000U

TEST(a_launch_takes_regions_buffers_and_ordinary_memory)
{
    static uint8_t plain[3][SIZE];
    cubatch_buffer buffer = 0;
    struct act acts[3];

    stage_start(NULL);
    struct actor *actor = actor_join();
    assert_ok(cubatch_buffer_alloc(actor->gpu, SIZE + 7, &buffer));
    const struct cubatch_argument resident = {.buffer = buffer, .offset = 7, .size = SIZE};
    struct cubatch_job jobs[] = {
        act_job(&acts[0], actor->act, memory_at(plain[0], SIZE), resident, MISCHIEF_NONE, 0),
        act_job(&acts[1], actor->act, resident, memory_at(actor->out + 3, SIZE), MISCHIEF_NONE, 0),
        act_job(&acts[2], actor->act, memory_at(actor->out + 3, SIZE),
                memory_at(plain[1], sizeof plain[1] * 2), MISCHIEF_NONE, 0)};
    struct cubatch_result results[3];

    memcpy(plain[0], actor->in, SIZE);
    memcpy(plain[2], actor->in, SIZE);
    jobs[1].flags = jobs[2].flags = CUBATCH_AFTER_EARLIER;
    assert_ok(cubatch_run_many(actor->gpu, NULL, jobs, 3, results));
    assert_true(is_shifted(actor->in, plain[1], SIZE, 3));
    assert_memory_equal(plain[2], actor->in, SIZE);
    assert_true(actor->out[2] == 0 && actor->out[SIZE + 3] == 0);
    assert_fails(cubatch_submit(actor->gpu, jobs, 1, NULL, 0), CUBATCH_BAD_RANGE,
                 "an argument's memory");
    jobs[0] =
        act_job(&acts[0], actor->act, memory_at(NULL, 0), memory_at(NULL, 0), MISCHIEF_NONE, 0);
    assert_ok(cubatch_run(actor->gpu, NULL, jobs, NULL));
}

#define assert_refused(change, status, part)                                                       \
    (job = act_job(&act, actor->act, memory_at(actor->in, SIZE), memory_at(actor->out, SIZE),      \
                   MISCHIEF_NONE, 0),                                                              \
     (change), assert_fails(cubatch_run(actor->gpu, NULL, &job, NULL), CUBATCH_##status, part))

TEST(a_bad_launch_is_refused_before_it_runs)
{
    static uint8_t plain[2 * SIZE];
    const double wide = 1;
    struct cubatch_job job;
    struct act act;

    stage_start(NULL);
    struct actor *actor = actor_join();
    const struct actor *other = actor_join();
    assert_refused(act.launch.argument_count = 4, BAD_ARGUMENT,
                   "act takes 5 arguments, and the launch has 4");
    assert_refused(act.arguments[4] = memory_at(&wide, sizeof wide), BAD_ARGUMENT,
                   "argument 5 of act is a value of 8 bytes, but the kernel's parameter has 4");
    assert_refused(act.arguments[3] = act.arguments[0], BAD_ARGUMENT,
                   "argument 4 of act is a pointer");
    assert_refused(act.arguments[0].kind = 9, BAD_ARGUMENT, "argument 1");
    assert_refused(act.arguments[2].data = NULL, BAD_ARGUMENT, "argument 3");
    assert_refused(act.arguments[2].size = 4000, LIMIT, "2048 bytes");
    assert_refused(act.arguments[1].size = 2 * ACTOR_BYTES, BAD_RANGE,
                   "argument 2 is outside its region");
    assert_refused((act.arguments[0].data = plain, act.arguments[1].data = plain + 1), OVERLAP,
                   "arguments 1 and 2");
    assert_refused((act.arguments[0].data = NULL, act.arguments[0].buffer = 77), BAD_HANDLE,
                   "argument 1");
    assert_refused(act.launch.grid[0] = 0, BAD_ARGUMENT, "the grid is 0x1x1");
    assert_refused(act.launch.grid[1] = 65536, BAD_ARGUMENT, "the grid is 1x65536x1");
    assert_refused(act.launch.block[1] = 5, BAD_ARGUMENT, "the block is 256x5x1");
    assert_refused(act.launch.shared_bytes = 1 << 20, BAD_ARGUMENT, "shared memory");
    assert_refused(act.launch.kernel = other->act, BAD_HANDLE, "not this connection's");
    assert_refused(job.flags = CUBATCH_MORE_FOLLOWS, BAD_REQUEST,
                   "no pipeline, input, output or pieces");
    assert_ok(cubatch_kernel_unload(actor->gpu, actor->act));
    assert_refused((void)0, BAD_HANDLE, "kernel");
    assert_int_equal(test_daemon_number(&stage, "batches", "launched"), 0);
}

TEST(a_kernel_cannot_reach_a_region_that_is_not_pinned)
{
    struct act act;

    stage_start("--user-pinned-memory 0");
    struct actor *actor = actor_join();
    struct cubatch_job job = act_job(&act, actor->act, memory_at(actor->in, SIZE),
                                     memory_at(actor->out, SIZE), MISCHIEF_NONE, 0);

    assert_fails(cubatch_run(actor->gpu, NULL, &job, NULL), CUBATCH_QUOTA,
                 "argument 1 is in a region that is not pinned");
    job = step_job(NULL, actor->in, actor->out, SIZE, 0);
    assert_ok(cubatch_run(actor->gpu, "kernel=shift:4", &job, NULL));
    assert_true(is_shifted(actor->in, actor->out, SIZE, 4));
}

TEST(clients_with_one_kernel_share_its_compilation_and_its_launches)
{
    enum {
        CLIENTS = 4,
        JOBS = 40
    };
    struct cubatch_job jobs[CLIENTS][JOBS];
    struct actor *actors[CLIENTS];
    uint64_t seed = 3;

    stage_start(NULL);
    for (int client = 0; client < CLIENTS; client++) {
        char text[32];
        uint64_t offset = 0;

        (void)snprintf(text, sizeof text, "kernel=shift:%d", client + 1);
        actors[client] = actor_join();
        cubatch_pipeline *pipeline = open_pipeline(actors[client]->gpu, text);
        /* Empty, small and large items, aligned and not. */
        for (unsigned i = 0; i < JOBS; i++) {
            const uint64_t size = random_below(&seed, i % 10 ? i * 100 : 600000);

            offset = i % 2 ? offset : round_up(offset, 16);
            jobs[client][i] = step_job(pipeline, actors[client]->in + offset,
                                       actors[client]->out + offset, i == 7 ? 0 : size, i);
            offset += size + 1;
        }
    }

    const pid_t worker = stage_worker();
    assert_int_equal(kill(worker, SIGSTOP), 0);
    for (int client = 0; client < CLIENTS; client++)
        assert_ok(cubatch_submit(actors[client]->gpu, jobs[client], JOBS, NULL, 0));
    assert_int_equal(kill(worker, SIGCONT), 0);
    for (int client = 0; client < CLIENTS; client++) {
        for (int i = 0; i < JOBS; i++) {
            const struct cubatch_result result = reap_one(actors[client]->gpu);
            const struct cubatch_job *job = &jobs[client][result.tag];

            assert_string_equal(result.message, "");
            assert_int_equal(result.shape.size, job->output.size);
            assert_true(
                is_shifted(job->input[0].data, job->output.data, job->output.size, client + 1));
            assert_int_equal(((uint8_t *)job->output.data)[job->output.size], 0);
        }
    }
    assert_true(test_daemon_number(&stage, "batches", "shared") > 0);
    assert_true(test_daemon_number(&stage, "batches", "kernels") < JOBS * 2);
    assert_int_equal(test_daemon_number(&stage, "kernels", "compilations"), 2);
    assert_int_equal(stage_restarts(), 0);
}

TEST(a_kernel_is_a_step_among_others)
{
    const struct shape in = shape_make(FORMAT_RGB, 37, 21, 3);
    struct cubatch_result result;
    struct shape gray;

    stage_start("--device-memory 4M");
    struct actor *actor = actor_join();
    uint8_t *expected = required(reference_run("convert=gray", &in, actor->in, &gray));
    struct cubatch_job job = image_job(&in, actor->in, actor->out, ACTOR_BYTES);

    job.output.pitch = 48;
    assert_ok(cubatch_run(actor->gpu, "kernel=shift:0,convert=gray,kernel=shift:5,kernel=shift:-2",
                          &job, &result));
    assert_true(result.shape.format == CUBATCH_GRAY && result.shape.width == 37);
    for (uint64_t row = 0; row < 21; row++)
        assert_true(is_shifted(expected + row * 37, actor->out + row * 48, 37, 3) &&
                    !actor->out[row * 48 + 37]);
    job = bytes_job(actor->in, MIB);
    assert_ok(cubatch_run(actor->gpu, "kernel=shift:7,stats", &job, &result));
    assert_int_equal(result.record.stats.sum, reference_stats(actor->in, MIB).sum + 7 * MIB);
    job = bytes_job(actor->in, 3 * MIB);
    assert_fails(cubatch_run(actor->gpu, "kernel=shift,stats", &job, NULL), CUBATCH_NO_MEMORY,
                 "budget");
    free(expected);
}

/* The items are of an odd size, so most of them are not aligned as a kernel needs. */
TEST(a_kernel_step_runs_in_branches_and_stacks)
{
    enum {
        ITEMS = 7
    };
    static const struct cubatch_parameter amounts[ITEMS] = {
        {"by", "1"}, {"by", "2"}, {"by", "3"}, {"by", "4"}, {"by", "5"}, {"by", "6"}, {"by", "7"}};
    char *name = NULL;

    stage_start(NULL);
    const struct actor *actor = actor_join();
    for (uint64_t size = 1001; size < ACTOR_BYTES / 2 / ITEMS; size *= 17) {
        struct cubatch_stats stats[ITEMS];
        uint8_t *twice = actor->out + ACTOR_BYTES / 2;
        const struct cubatch_output outputs[] = {{.data = twice, .size = ITEMS * size},
                                                 {.data = stats, .size = sizeof stats},
                                                 {.data = actor->out, .size = ITEMS * size}};
        struct cubatch_job job = bytes_job(actor->in, ITEMS * size);

        job.extension = &(struct cubatch_extension){.parameters = amounts,
                                                    .parameter_count = 1,
                                                    .parameter_sets = ITEMS,
                                                    .stack = ITEMS,
                                                    .outputs = outputs,
                                                    .output_count = 3};
        assert_ok(cubatch_run(actor->gpu,
                              "kernel=shift:{by}[once];[once]kernel=shift:10[twice];"
                              "[once]stats[record];kernel=shift:{by}[again]",
                              &job, NULL));
        for (int item = 0; item < ITEMS; item++) {
            const uint64_t at = (uint64_t)item * size;
            const struct cubatch_stats expected = reference_stats(actor->out + at, size);

            assert_true(is_shifted(actor->in + at, actor->out + at, size, item + 1));
            assert_true(is_shifted(actor->in + at, twice + at, size, item + 11));
            assert_true(stats_are_equal(&stats[item], &expected));
        }
    }
    assert_ok(cubatch_kernel_name(actor->gpu, actor->shift, &name));
    assert_string_equal(name, "shift");
    free(name);
    assert_ok(cubatch_kernel_unload(actor->gpu, actor->shift));
    assert_fails(cubatch_kernel_name(actor->gpu, actor->shift, &name), CUBATCH_BAD_HANDLE,
                 "unloaded");
}

TEST(one_faulting_item_fails_its_own_stack_and_no_other)
{
    enum {
        STACKS = 4,
        ITEMS = 8,
        CULPRIT = 2
    };
    const struct cubatch_extension extension = {.stack = ITEMS};
    const uint64_t size = (uint64_t)ITEMS * SIZE;
    struct cubatch_job jobs[STACKS];
    struct cubatch_result results[STACKS];

    stage_start(NULL);
    const struct actor *actor = actor_join();
    for (uint64_t i = 0; i < STACKS; i++) {
        jobs[i] = step_job(NULL, actor->in + i * size, actor->out + i * size, size, i);
        jobs[i].extension = &extension;
    }
    actor->in[CULPRIT * size + UINT64_C(5) * SIZE] = MISCHIEF_TRIGGER;
    assert_fails(cubatch_run_many(actor->gpu, "kernel=shift:3:1", jobs, STACKS, results),
                 CUBATCH_FAULT, "job 2");
    for (uint64_t i = 0; i < STACKS; i++)
        assert_true(i == CULPRIT ||
                    (!results[i].status &&
                     is_shifted(actor->in + i * size, actor->out + i * size, size, 3)));
}

TEST(a_step_names_the_last_kernel_loaded)
{
    cubatch_pipeline *pipeline = NULL;
    cubatch_kernel second = 0;

    stage_start(NULL);
    struct actor *actor = actor_join();
    struct cubatch_job job = step_job(NULL, actor->in, actor->out, SIZE, 0);
    const struct cubatch_code code = {
        .data = mischief_source, .function = "shift", .options = (const char *[]){"-DOTHER", NULL}};

    assert_fails(cubatch_pipeline_open(actor->gpu, "kernel=shove", &pipeline), CUBATCH_BAD_PIPELINE,
                 "no kernel \"shove\"");
    assert_fails(cubatch_pipeline_open(actor->gpu, "kernel=act", &pipeline), CUBATCH_BAD_PIPELINE,
                 "cubatch_batch");
    assert_ok(cubatch_run(actor->gpu, "kernel=shift", &job, NULL));
    assert_ok(cubatch_kernel_load(actor->gpu, &code, &second, NULL));
    pipeline = open_pipeline(actor->gpu, "kernel=shift");
    assert_fails(cubatch_kernel_unload(actor->gpu, second), CUBATCH_BAD_REQUEST, "open pipeline");
    assert_ok(cubatch_kernel_unload(actor->gpu, actor->shift));
    assert_ok(cubatch_run(actor->gpu, "kernel=shift", &job, NULL));
    cubatch_pipeline_close(pipeline);
    assert_ok(cubatch_kernel_unload(actor->gpu, second));
    assert_fails(cubatch_run(actor->gpu, "kernel=shift", &job, NULL), CUBATCH_BAD_PIPELINE,
                 "no kernel");
}

#define STATEFUL_TEXT "kernel=shift:1,diff"

/* Runs a gray frame of one pixel. Returns the pixel that comes out, or minus the status. */
static int run_pixel(cubatch *gpu, const char *text, uint8_t in)
{
    const struct shape shape = shape_make(FORMAT_GRAY, 1, 1, 1);
    uint8_t out = 0;
    const struct cubatch_job job = image_job(&shape, &in, &out, 1);
    const int status = cubatch_run(gpu, text, &job, NULL);

    return status ? -status : out;
}

static cubatch_kernel load_source(cubatch *gpu, const char *source, const char *function)
{
    cubatch_kernel kernel = 0;

    assert_ok(cubatch_kernel_load(gpu, &(struct cubatch_code){.data = source, .function = function},
                                  &kernel, NULL));
    return kernel;
}

TEST(a_text_keeps_its_state_when_other_kernels_are_loaded_and_unloaded)
{
    /* Each name contains the step's name, but is not that name. */
    static const char *const sources[] = {"__global__ void shift2() {}",
                                          "__global__ void unshift() {}",
                                          "namespace shift { __global__ void act() {} }"};
    uint8_t pixel = 10;

    stage_start(NULL);
    const struct actor *actor = actor_join();
    const cubatch_kernel older = actor->shift;
    load_source(actor->gpu, mischief_source, "shift");

    assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, pixel), 0);
    for (unsigned i = 0; i < COUNT(sources); i++) {
        const cubatch_kernel other = load_source(actor->gpu, sources[i], NULL);

        assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, pixel += 3), 3);
        assert_ok(cubatch_kernel_unload(actor->gpu, other));
        assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, pixel += 4), 4);
    }
    /* This one has the step's name, but the text uses the later one. */
    assert_ok(cubatch_kernel_unload(actor->gpu, older));
    assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, pixel + 5), 5);
}

TEST(a_text_keeps_its_state_when_an_unload_is_refused)
{
    stage_start(NULL);
    const struct actor *actor = actor_join();
    const struct actor *other = actor_join();
    cubatch_pipeline *pipeline = open_pipeline(actor->gpu, "kernel=shift");

    assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, 10), 0);
    assert_fails(cubatch_kernel_unload(actor->gpu, other->shift), CUBATCH_BAD_HANDLE, "kernel");
    assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, 13), 3);
    assert_fails(cubatch_kernel_unload(actor->gpu, actor->shift), CUBATCH_BAD_REQUEST,
                 "open pipeline");
    assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, 17), 4);
    cubatch_pipeline_close(pipeline);
    assert_ok(cubatch_kernel_unload(actor->gpu, actor->shift));
    assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, 20), -CUBATCH_BAD_PIPELINE);
}

TEST(a_text_follows_its_kernels_name_however_the_step_is_written)
{
    static const char *const texts[] = {STATEFUL_TEXT, "diff,kernel=shift",
                                        " KERNEL\t= shift : 2 ,diff", "Kernel:shift\n,diff",
                                        "kernel=shift2,kernel=shift,diff"};
    static const char batched[] = "#include <cubatch_kernel.h>\n"
                                  "__global__ void shift2(cubatch_batch) {}";

    stage_start(NULL);
    const struct actor *actor = actor_join();
    /* This pipeline keeps the first `shift` loaded, and must not stop a later one's unload. */
    open_pipeline(actor->gpu, "kernel=shift");
    load_source(actor->gpu, batched, NULL);

    for (unsigned i = 0; i < COUNT(texts); i++) {
        assert_int_equal(run_pixel(actor->gpu, texts[i], 10), 0);
        cubatch_kernel kernel = load_source(actor->gpu, mischief_source, "shift");
        assert_int_equal(run_pixel(actor->gpu, texts[i], 20), 0);
        assert_ok(cubatch_kernel_unload(actor->gpu, kernel));
        assert_int_equal(run_pixel(actor->gpu, texts[i], 30), 0);

        /* This kernel cannot be a step, so a refusal shows that the text has switched to it. */
        kernel = load_source(actor->gpu, "namespace mine { __global__ void shift() {} }", NULL);
        assert_int_equal(run_pixel(actor->gpu, texts[i], 40), -CUBATCH_BAD_PIPELINE);
        assert_ok(cubatch_kernel_unload(actor->gpu, kernel));
    }
}

struct frame_thread {
    cubatch *gpu;
    int wrong_frames;
};

static void *run_alternating_frames(void *argument)
{
    struct frame_thread *frames = argument;

    for (int i = 0; i < 200; i++)
        frames->wrong_frames += run_pixel(frames->gpu, STATEFUL_TEXT, i % 2 ? 10 : 17) != 7;
    return NULL;
}

TEST(a_text_keeps_its_state_while_another_thread_loads_kernels)
{
    pthread_t thread;

    stage_start(NULL);
    const struct actor *actor = actor_join();
    struct frame_thread frames = {.gpu = actor->gpu};

    assert_int_equal(run_pixel(actor->gpu, STATEFUL_TEXT, 10), 0);
    assert_int_equal(pthread_create(&thread, NULL, run_alternating_frames, &frames), 0);
    for (int i = 0; i < 20; i++)
        assert_ok(
            cubatch_kernel_unload(actor->gpu, load_source(actor->gpu, mischief_source, "act")));
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(frames.wrong_frames, 0);
}

/* A job that works in place keeps every other kernel waiting. */
static void occupy(struct actor *actor, uint32_t ms)
{
    struct act act;
    const struct cubatch_job job = act_job(&act, actor->act, memory_at(actor->out, 1),
                                           memory_at(actor->out, 1), MISCHIEF_LINGER, ms);

    assert_ok(cubatch_submit(actor->gpu, &job, 1, NULL, 0));
    assert_status_becomes(&stage, "batches", "launched", 1);
}

TEST(queued_jobs_expire_and_are_cancelled_while_they_wait)
{
    static const int statuses[] = {CUBATCH_OK, CUBATCH_EXPIRED, CUBATCH_CANCELLED, CUBATCH_OK,
                                   CUBATCH_CANCELLED};
    struct cubatch_job jobs[COUNT(statuses)];
    struct cubatch_result result;
    size_t count = 0;

    stage_start(NULL);
    struct actor *hog = actor_join();
    struct actor *actor = actor_join();
    cubatch_pipeline *pipeline = open_pipeline(actor->gpu, "kernel=shift:1");

    for (uint64_t i = 0; i < COUNT(jobs); i++)
        jobs[i] = step_job(pipeline, actor->in, actor->out + i * 1024, SIZE, i);
    jobs[1].deadline_ms = 30;
    jobs[3].deadline_ms = UINT32_MAX;
    jobs[4].flags = CUBATCH_AFTER_EARLIER;
    occupy(hog, 2000);
    assert_ok(cubatch_submit(actor->gpu, jobs, COUNT(jobs), NULL, 0));
    assert_int_equal(reap_one(actor->gpu).status, CUBATCH_EXPIRED);
    assert_ok(cubatch_cancel(actor->gpu, 2) || cubatch_cancel(actor->gpu, 4) ||
              cubatch_cancel(actor->gpu, 99));
    assert_int_equal(reap_one(actor->gpu).tag, 2);
    /* It has started, so it is too late; and the steps do not wait for it. */
    assert_ok(cubatch_cancel_all(hog->gpu));
    assert_ok(
        cubatch_run(hog->gpu, "stats", (struct cubatch_job[]){bytes_job(hog->in, SIZE)}, NULL));
    assert_ok(cubatch_reap(hog->gpu, &result, 1, &count, 0));
    assert_int_equal(count, 0);
    assert_ok(reap_one(hog->gpu).status);
    for (int i = 0; i < 3; i++) {
        result = reap_one(actor->gpu);
        assert_int_equal(result.status, statuses[result.tag]);
    }
    for (uint64_t i = 0; i < COUNT(jobs); i++)
        assert_true(statuses[i] ? !reference_stats(actor->out + i * 1024, SIZE).sum
                                : is_shifted(actor->in, actor->out + i * 1024, SIZE, 1));
}

/* Unpinning, loading and cudaFree would each make the driver wait for the kernel, and every launch
 * with it. */
TEST(a_long_kernel_holds_up_no_step_whatever_else_goes_on)
{
    struct cubatch_result result;
    size_t count = 0;

    stage_start(NULL);
    struct actor *hog = actor_join();
    const struct actor *actor = actor_join();
    cubatch *leaver = connect_to(&stage);

    new_region(leaver, MIB);
    occupy(hog, 3000);
    cubatch_close(leaver);

    const pid_t loader = fork();
    if (loader == 0)
        _exit(cubatch_connect(stage.socket, &leaver) ||
              cubatch_kernel_load(leaver,
                                  &(struct cubatch_code){.data = "__global__ void act() {}"},
                                  &hog->act, NULL));
    assert_status_becomes(&stage, "kernels", "count", 5);
    for (uint64_t size = 1; size <= 2 * ACTOR_BYTES; size *= 2)
        assert_ok(cubatch_run(actor->gpu, "stats",
                              (struct cubatch_job[]){bytes_job(actor->in, size)}, NULL));
    assert_ok(cubatch_reap(hog->gpu, &result, 1, &count, 0));
    assert_int_equal(count, 0);
    assert_true(child_succeeded(loader));
    assert_ok(reap_one(hog->gpu).status);
}

TEST(deadlines_and_cancellation_outlive_the_worker)
{
    struct cubatch_job jobs[3];

    stage_start(NULL);
    struct actor *actor = actor_join();
    cubatch_pipeline *stats = open_pipeline(actor->gpu, "stats");
    const pid_t worker = stage_worker();

    for (uint64_t i = 0; i < COUNT(jobs); i++)
        jobs[i] = step_job(stats, actor->in, NULL, SIZE, i);
    jobs[0].deadline_ms = 1;
    assert_int_equal(kill(worker, SIGSTOP), 0);
    sleep_ms(100);
    assert_ok(cubatch_submit(actor->gpu, jobs, COUNT(jobs), NULL, 0) ||
              cubatch_cancel(actor->gpu, 1));
    sleep_ms(10);
    assert_int_equal(kill(worker, SIGKILL), 0);
    assert_int_equal(reap_one(actor->gpu).status, CUBATCH_EXPIRED);
    assert_int_equal(reap_one(actor->gpu).status, CUBATCH_CANCELLED);
    assert_stats_of((struct cubatch_result[]){reap_one(actor->gpu)}, actor->in, SIZE);
}

TEST(racing_cancellation_gives_each_job_one_result)
{
    enum {
        JOBS = 64,
        JOB_BYTES = 64 * KIB
    };
    unsigned outcomes[2] = {0};

    stage_start(NULL);
    struct actor *actor = actor_join();
    cubatch_pipeline *pipeline = open_pipeline(actor->gpu, "kernel=shift:1");

    for (unsigned round = 0; round < 60; round++) {
        bool seen[JOBS] = {0};

        memset(actor->out, 0, ACTOR_BYTES);
        for (uint64_t i = 0; i < JOBS; i++) {
            struct cubatch_job job =
                step_job(pipeline, actor->in, actor->out + i * JOB_BYTES, JOB_BYTES, i);

            job.flags = round % 2 ? CUBATCH_AFTER_EARLIER : 0;
            assert_ok(cubatch_submit(actor->gpu, &job, 1, NULL, 0));
        }
        for (unsigned i = 0; i < JOBS; i++) {
            if (i == round % 5)
                assert_ok(cubatch_cancel_all(actor->gpu));

            const struct cubatch_result result = reap_one(actor->gpu);
            const uint8_t *out = actor->out + result.tag * JOB_BYTES;
            assert_false(seen[result.tag]);
            seen[result.tag] = true;
            outcomes[result.status != 0]++;
            assert_true(result.status
                            ? result.status == CUBATCH_CANCELLED && !out[0] && !out[JOB_BYTES - 1]
                            : is_shifted(actor->in, out, JOB_BYTES, 1));
        }
    }
    assert_true(outcomes[0] && outcomes[1]);
}

STAGE_MAIN(ON_STAGE(a_launch_takes_regions_buffers_and_ordinary_memory),
           ON_STAGE(a_bad_launch_is_refused_before_it_runs),
           ON_STAGE(a_kernel_cannot_reach_a_region_that_is_not_pinned),
           ON_STAGE(clients_with_one_kernel_share_its_compilation_and_its_launches),
           ON_STAGE(a_kernel_is_a_step_among_others),
           ON_STAGE(a_kernel_step_runs_in_branches_and_stacks),
           ON_STAGE(one_faulting_item_fails_its_own_stack_and_no_other),
           ON_STAGE(a_step_names_the_last_kernel_loaded),
           ON_STAGE(a_text_keeps_its_state_when_other_kernels_are_loaded_and_unloaded),
           ON_STAGE(a_text_keeps_its_state_when_an_unload_is_refused),
           ON_STAGE(a_text_follows_its_kernels_name_however_the_step_is_written),
           ON_STAGE(a_text_keeps_its_state_while_another_thread_loads_kernels),
           ON_STAGE(queued_jobs_expire_and_are_cancelled_while_they_wait),
           ON_STAGE(a_long_kernel_holds_up_no_step_whatever_else_goes_on),
           ON_STAGE(deadlines_and_cancellation_outlive_the_worker),
           ON_STAGE(racing_cancellation_gives_each_job_one_result))
