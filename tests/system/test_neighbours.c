/* What one client's costly work does to others. Every case counts slices, restarts or shares. */
#include "tests/support/stage.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOGS 4U
#define BLURS "blur=255,blur=255,blur=255,blur=255,"
/* Minutes of work on a core, and a second or so on the largest GPUs. */
#define ENDLESS                                                                                    \
    (stage_is_fragile() ? "resize=6000x6000," BLURS BLURS BLURS BLURS "stats"                      \
                        : "resize=20000x20000," BLURS BLURS "stats")
#define FIRST_UID 61000U

/* A connection with one picture, which it can submit any number of times. */
struct client {
    cubatch *gpu;
    struct cubatch_job job;
    uint64_t finished;
};

static double count(const char *group, const char *name)
{
    return test_daemon_number(&stage, group, name);
}

static struct client join_with(cubatch *gpu, const char *text, uint32_t width, uint32_t height)
{
    const struct shape in = shape_make(FORMAT_RGB, width, height, 3);
    struct client client = {gpu, image_job(&in, new_region(gpu, in.size), NULL, 0), 0};

    client.job.pipeline = open_pipeline(gpu, text);
    return client;
}

static struct client join(const char *text, uint32_t width, uint32_t height)
{
    return join_with(connect_to(&stage), text, width, height);
}

static cubatch *connect_as(uid_t uid)
{
    cubatch *gpu = NULL;

    assert_true(chmod(stage.directory, 0755) == 0 && chmod(stage.socket, 0666) == 0);
    assert_int_equal(seteuid(uid), 0);

    const int status = cubatch_connect(stage.socket, &gpu);
    assert_int_equal(seteuid(0), 0);
    assert_ok(status);
    return gpu;
}

static void submit(const struct client *client, unsigned jobs)
{
    while (jobs--)
        assert_ok(cubatch_submit(client->gpu, &client->job, 1, NULL, 0));
}

static void submit_hogs(struct client hogs[HOGS], uint32_t time_limit_ms)
{
    for (unsigned i = 0; i < HOGS; i++) {
        hogs[i] = join(ENDLESS, 64, 64);
        hogs[i].job.time_limit_ms = time_limit_ms;
    }
    for (unsigned i = 0; i < HOGS; i++)
        submit(&hogs[i], 1);
}

/* Submits the costly jobs and waits for slices. The daemon must not have sliced any job before. */
static void start_hogs(struct client hogs[HOGS])
{
    submit_hogs(hogs, 0);
    for (int tries = 0; count("batches", "sliced") < HOGS; tries++) {
        assert_true(tries < 30000);
        sleep_ms(1);
    }
}

static void close_all(struct client *clients, unsigned number)
{
    while (number--)
        cubatch_close(clients[number].gpu);
}

TEST(frames_and_small_jobs_go_between_the_slices_of_costly_jobs)
{
    struct client hogs[HOGS];

    stage_start(NULL);

    struct client quiet[] = {join("resize=640x360,stats", 1920, 1080), join("stats", 32, 32)};
    start_hogs(hogs);
    for (unsigned i = 0; i < 20; i++) {
        submit(&quiet[i % 2], 1);
        assert_int_equal(reap_one(quiet[i % 2].gpu).status, CUBATCH_OK);
    }
    /* None of the costly jobs has ended meanwhile. */
    assert_int_equal(count("jobs", "completed") + count("jobs", "failed"), 20);
    close_all(hogs, HOGS);
    close_all(quiet, COUNT(quiet));
}

TEST(costly_jobs_time_out_alone_and_cost_no_worker)
{
    for (uint32_t own_ms = 0; own_ms <= 50; own_ms += 50) {
        struct client hogs[HOGS];

        stage_start("--time-limit-ms 100");
        submit_hogs(hogs, own_ms);
        for (unsigned i = 0; i < HOGS; i++) {
            const struct cubatch_result result = reap_one(hogs[i].gpu);

            assert_int_equal(result.status, CUBATCH_TIMEOUT);
            assert_contains(result.message, own_ms ? "limit of 50 ms" : "limit of 100 ms");
        }
        assert_true(run_mixed_jobs(hogs[0].gpu, 1, 5));
        assert_int_equal(stage_restarts(), 0);
        close_all(hogs, HOGS);
        assert_true(test_daemon_stop(&stage, SIGTERM));
    }
}

TEST(work_stops_when_it_is_cancelled_or_its_client_has_gone)
{
    struct client hogs[HOGS];

    stage_start(NULL);
    start_hogs(hogs);
    assert_ok(cubatch_cancel_all(hogs[0].gpu));
    assert_int_equal(reap_one(hogs[0].gpu).status, CUBATCH_CANCELLED);
    close_all(hogs, HOGS);
    assert_status_becomes(&stage, "regions", "count", 0);
    /* Each job has well over this many slices. */
    assert_in_range(count("batches", "sliced"), HOGS, 300);
    assert_int_equal(count("jobs", "completed") + stage_restarts(), 0);
}

TEST(an_interrupt_ends_the_daemon_cleanly_in_the_middle_of_costly_jobs)
{
    struct client hogs[HOGS];

    stage_start(NULL);
    start_hogs(hogs);
    /* A worker that had to be killed would make the daemon fail. */
    assert_true(test_daemon_stop(&stage, SIGINT));
    close_all(hogs, HOGS);
}

static double device_us_of(uid_t uid)
{
    cJSON *status = required(test_daemon_ask(&stage, "{\"cmd\":\"status\"}\n"));
    const cJSON *user = NULL;
    double us = 0;

    cJSON_ArrayForEach(
        user, cJSON_GetObjectItem(
                  cJSON_GetObjectItem(status, "result"),
                  "users")) if (cJSON_GetNumberValue(cJSON_GetObjectItem(user, "uid")) == uid) us =
        cJSON_GetNumberValue(cJSON_GetObjectItem(user, "device_us"));
    cJSON_Delete(status);
    return us;
}

/* Keeps every client's queue as deep as it is, until the last of them has had that many results. */
static void circulate(struct client *clients, unsigned number, uint64_t results)
{
    static struct cubatch_result reaped[1024];

    for (unsigned i = 0; i < number; i++)
        clients[i].finished = 0;
    for (unsigned i = 0; clients[number - 1].finished < results; i = (i + 1) % number) {
        size_t got = 0;

        assert_ok(cubatch_reap(clients[i].gpu, reaped, COUNT(reaped), &got, i == 0));
        for (size_t n = 0; n < got; n++)
            assert_int_equal(reaped[n].status, CUBATCH_OK);
        submit(&clients[i], (unsigned)got);
        clients[i].finished += got;
    }
}

/* The first user's device time over the second's, once the estimates have settled. */
static double compare_users(struct client *clients, unsigned number, uint64_t results)
{
    circulate(clients, number, results);

    const double before[] = {device_us_of(FIRST_UID), device_us_of(FIRST_UID + 1)};
    circulate(clients, number, results);
    return (device_us_of(FIRST_UID) - before[0]) / (device_us_of(FIRST_UID + 1) - before[1]);
}

static void need_root(void)
{
    if (geteuid() != 0)
        skip_because("only root can be another user");
}

/* By bytes, a thin blur is the cheaper job, and the client with low priority would have nearly all
 * of the time. */
TEST(shares_of_time_follow_the_priorities)
{
    need_root();
    stage_start(stage_is_fragile() ? "--slice-us 3000" : NULL);

    struct client clients[] = {join_with(connect_as(FIRST_UID + 1), "blur=255,stats", 1, 32768),
                               join_with(connect_as(FIRST_UID), "blur=9,stats", 1024, 512)};
    assert_ok(cubatch_set_priority(clients[1].gpu, CUBATCH_HIGH_PRIORITY));
    assert_ok(cubatch_set_priority(clients[0].gpu, CUBATCH_LOW_PRIORITY));
    submit(&clients[0], 20);
    submit(&clients[1], 1000);
    assert_in_range(compare_users(clients, COUNT(clients), stage_is_fragile() ? 400 : 10000), 6,
                    48);
    close_all(clients, COUNT(clients));
}

TEST(eight_connections_get_no_more_than_another_users_one)
{
    struct client clients[9];
    uint64_t eight = 0;

    need_root();
    stage_start(NULL);
    for (unsigned i = 0; i < COUNT(clients); i++)
        clients[i] = join_with(connect_as(FIRST_UID + i / 8), "blur=31,stats", 512,
                               stage_is_fragile() ? 128 : 4096);
    for (unsigned i = 0; i < COUNT(clients); i++)
        submit(&clients[i], 500);
    circulate(clients, COUNT(clients), 300);
    circulate(clients, COUNT(clients), 1500);
    for (unsigned i = 0; i < 8; i++)
        eight += clients[i].finished;
    assert_in_range(100 * eight / clients[8].finished, 50, 200);
    close_all(clients, COUNT(clients));
}

/* The jobs are the same size, but one kernel takes ten times as long as the other. */
TEST(users_kernels_are_charged_the_time_that_they_took)
{
    struct client clients[2];
    struct act acts[2];

    stage_start(NULL);
    for (unsigned i = 0; i < COUNT(clients); i++) {
        const struct actor *actor = actor_join();

        clients[i] =
            (struct client){actor->gpu,
                            act_job(&acts[i], actor->act, memory_at(actor->in, 16),
                                    memory_at(actor->out, 16), MISCHIEF_LINGER, i ? 20 : 2),
                            0};
    }
    for (unsigned i = 0; i < COUNT(clients); i++)
        submit(&clients[i], 200);
    circulate(clients, COUNT(clients), 40);
    assert_in_range(clients[0].finished / clients[1].finished, 3, 20);
}

TEST(the_budget_holds_while_a_new_worker_adopts_slabs)
{
    struct client clients[2];
    struct client idle[100];
    cubatch_buffer buffer = 0;

    stage_start("--device-memory 64M");
    /* The new worker hears of these between the client that needs scratch and the buffer. */
    clients[0] = join("resize=4000x4000,stats", 8, 8);
    for (unsigned i = 0; i < COUNT(idle); i++)
        idle[i] = join("stats", 1, 1);
    clients[1] = join("stats", 8, 8);
    assert_ok(cubatch_buffer_alloc(clients[1].gpu, 60 * MIB, &buffer));
    for (int round = 1; round <= 2; round++) {
        assert_ok(cubatch_buffer_upload(clients[1].gpu, buffer, 0, "a", 1));

        const pid_t worker = stage_worker();
        assert_int_equal(kill(worker, SIGSTOP), 0);
        submit(&clients[0], 1);
        assert_int_equal(kill(worker, SIGKILL), 0);
        assert_int_equal(reap_one(clients[0].gpu).status, CUBATCH_OK);
        assert_int_equal(stage_restarts(), round);
    }
    assert_in_range(count("memory", "peak"), 60 * MIB, 64 * MIB);
    close_all(clients, COUNT(clients));
    close_all(idle, COUNT(idle));
}

STAGE_MAIN(ON_STAGE(frames_and_small_jobs_go_between_the_slices_of_costly_jobs),
           ON_STAGE(costly_jobs_time_out_alone_and_cost_no_worker),
           ON_STAGE(work_stops_when_it_is_cancelled_or_its_client_has_gone),
           ON_STAGE(an_interrupt_ends_the_daemon_cleanly_in_the_middle_of_costly_jobs),
           ON_STAGE(shares_of_time_follow_the_priorities),
           ON_STAGE(eight_connections_get_no_more_than_another_users_one),
           ON_STAGE(users_kernels_are_charged_the_time_that_they_took),
           ON_STAGE(the_budget_holds_while_a_new_worker_adopts_slabs))
