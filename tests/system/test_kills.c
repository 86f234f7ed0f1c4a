/* The worker is killed again and again, at random moments, under sixteen clients. */
#include "proto/util/shm.h"
#include "tests/support/stage.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define CLIENTS 16
#define DEPTH 12U
#define ITEM_BYTES (300 * KIB)
#define PIECES 3U

enum kind {
    KIND_STATS,
    KIND_STEP,     /* a user's kernel, from a buffer */
    KIND_IN_PLACE, /* adds 1 to a byte that starts as 0, which shows how often it ran */
    KIND_COUNT
};

struct tally {
    atomic_bool stop;
    atomic_uint started;
    atomic_ulong jobs;
    atomic_ulong interrupted;
};

static struct tally *tally;

struct client {
    struct actor *actor;
    cubatch_pipeline *pipelines[KIND_IN_PLACE];
    cubatch_buffer buffer;
    uint64_t seed;
    uint64_t serial;
    struct cubatch_job jobs[DEPTH]; /* a job's tag is its serial, times DEPTH, plus its place */
    bool in_flight[DEPTH];
};

static uint8_t *output_at(const struct client *client, uint64_t place)
{
    return client->actor->out + place * ITEM_BYTES;
}

static void submit(struct client *client, unsigned place)
{
    const struct actor *actor = client->actor;
    const uint64_t size =
        1 + random_below(&client->seed, random_below(&client->seed, 8) ? 5000 : ITEM_BYTES);
    const uint64_t offset = random_below(&client->seed, ITEM_BYTES);
    uint8_t *out = memset(output_at(client, place), 0, size);
    struct cubatch_job *job = &client->jobs[place];
    struct act act;

    if (place % KIND_COUNT == KIND_IN_PLACE)
        *job = act_job(&act, actor->act, memory_at(out, 1), memory_at(out, 1), MISCHIEF_NONE, 0);
    else
        *job = step_job(client->pipelines[place % KIND_COUNT], actor->in + offset, out, size, 0);
    if (place % KIND_COUNT == KIND_STEP)
        job->input[0] =
            (struct cubatch_input){.buffer = client->buffer, .offset = offset, .size = size};
    job->tag = ++client->serial * DEPTH + place;
    client->in_flight[place] = true;
    assert_ok(cubatch_submit(actor->gpu, job, 1, NULL, 0));
}

static unsigned check_next(struct client *client)
{
    const struct cubatch_result result = reap_one(client->actor->gpu);
    const unsigned place = (unsigned)(result.tag % DEPTH);
    const struct cubatch_input *in = &client->jobs[place].input[0];
    const uint8_t *out = output_at(client, place);

    assert_true(client->in_flight[place] && result.tag == client->jobs[place].tag);
    client->in_flight[place] = false;
    atomic_fetch_add(&tally->jobs, 1);
    if (place % KIND_COUNT == KIND_IN_PLACE && result.status == CUBATCH_INTERRUPTED) {
        atomic_fetch_add(&tally->interrupted, 1);
        assert_in_range(*out, 0, 1);
        return place;
    }
    assert_string_equal(result.message, "");
    if (place % KIND_COUNT == KIND_STATS)
        assert_stats_of(&result, in->data, in->size);
    else
        assert_true(place % KIND_COUNT == KIND_STEP
                        ? is_shifted(client->actor->in + in->offset, out, in->size, 9)
                        : *out == 1);
    return place;
}

/* A piece that was counted twice, or not at all, shows in the record. */
static void check_pieces_and_buffers(struct client *client)
{
    const struct actor *actor = client->actor;
    struct cubatch_result results[PIECES];
    struct cubatch_job jobs[PIECES];
    cubatch_buffer fresh = 0;
    static uint8_t bytes[2 * ITEM_BYTES];

    for (uint64_t i = 0; i < PIECES; i++) {
        jobs[i] = step_job(client->pipelines[KIND_STATS], actor->in + i * 1000, NULL, 1000, i);
        jobs[i].flags = (i ? CUBATCH_CONTINUES : 0) | (i + 1 < PIECES ? CUBATCH_MORE_FOLLOWS : 0);
    }
    assert_ok(cubatch_run_many(actor->gpu, NULL, jobs, PIECES, results));
    assert_stats_of(&results[PIECES - 1], actor->in, PIECES * UINT64_C(1000));
    assert_ok(cubatch_buffer_alloc(actor->gpu, sizeof bytes, &fresh));
    assert_ok(cubatch_buffer_upload(actor->gpu, fresh, 0, actor->in, sizeof bytes));
    assert_ok(cubatch_buffer_download(actor->gpu, client->buffer, 0, bytes, sizeof bytes));
    assert_memory_equal(bytes, actor->in, sizeof bytes);
    assert_ok(cubatch_buffer_free(actor->gpu, client->buffer));
    client->buffer = fresh;
}

static void run_client(uint64_t seed)
{
    static struct client client;
    struct cubatch_result surplus;
    size_t count = 0;

    client = (struct client){.actor = actor_join(), .seed = seed};
    cubatch *gpu = client.actor->gpu;
    client.pipelines[KIND_STATS] = open_pipeline(gpu, "stats");
    client.pipelines[KIND_STEP] = open_pipeline(gpu, "kernel=shift:9");
    assert_ok(cubatch_buffer_alloc(gpu, 2 * ITEM_BYTES, &client.buffer));
    assert_ok(cubatch_buffer_upload(gpu, client.buffer, 0, client.actor->in, 2 * ITEM_BYTES));
    atomic_fetch_add(&tally->started, 1);
    for (unsigned place = 0; place < DEPTH; place++)
        submit(&client, place);
    while (!atomic_load(&tally->stop)) {
        submit(&client, check_next(&client));
        if (random_below(&client.seed, 100) == 0)
            check_pieces_and_buffers(&client);
    }
    for (unsigned place = 0; place < DEPTH; place++)
        check_next(&client);
    check_pieces_and_buffers(&client);
    assert_ok(cubatch_reap(gpu, &surplus, 1, &count, 0));
    assert_int_equal(count, 0);
}

TEST(no_job_is_lost_repeated_or_wrong)
{
    /* A context takes a good part of a second. */
    const int kills = stage_is_fragile() ? 200 : 10;
    const unsigned life_ms = stage_is_fragile() ? 80 : 1200;
    pid_t children[CLIENTS];
    uint64_t seed = 4;

    tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(tally != MAP_FAILED);
    /* Too little for all the buffers, so kills find slabs on the move too. */
    stage_start("--device-memory 28M");
    for (unsigned i = 0; i < CLIENTS; i++) {
        /* A check that fails in the child must end it, and not go on to the parent's next test. */
        if ((children[i] = fork()) == 0 && setenv("CMOCKA_TEST_ABORT", "1", 1) == 0) {
            run_client(i);
            _exit(EXIT_SUCCESS);
        }
    }
    for (int waited = 0; waited < 60000 && atomic_load(&tally->started) < CLIENTS; waited += 10)
        sleep_ms(10);
    for (int done = 0, last = 0; done < kills;) {
        sleep_ms(random_below(&seed, life_ms));

        const int worker = (int)test_daemon_number(&stage, "worker", "pid");
        if (worker > 0 && worker != last) {
            assert_int_equal(kill(worker, SIGKILL), 0);
            last = worker;
            done++;
        }
    }
    atomic_store(&tally->stop, true);
    for (unsigned i = 0; i < CLIENTS; i++)
        assert_true(child_succeeded(children[i]));
    print_message("%lu jobs through %d kills, with %.0f spills; %lu in place were interrupted\n",
                  atomic_load(&tally->jobs), kills, test_daemon_number(&stage, "buffers", "spills"),
                  atomic_load(&tally->interrupted));
    assert_status_becomes(&stage, "worker", "restarts", kills);
    assert_in_range(atomic_load(&tally->interrupted), 0, kills);
    assert_true(atomic_load(&tally->jobs) > 2 * (uint64_t)CLIENTS * DEPTH);
    shm_unmap(tally, sizeof *tally);
}

STAGE_MAIN(ON_STAGE(no_job_is_lost_repeated_or_wrong))
