/* On the GPU: another process keeps taking nearly all of the card, and giving it back. */
#include "kernels/backend/backend.h"
#include "kernels/diagnosis/open_backend.h"
#include "tests/support/fixture.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define CLIENTS 12U
#define CYCLES 25
#define LEFT_BYTES (64 * MIB)
#define BUFFER_BYTES (96 * MIB)

static struct shared {
    atomic_bool stop;
    _Atomic uint64_t most_left; /* at the end of a grab */
} * shared;

/* In falling sizes, since the daemon allocates meanwhile. */
static bool grab_and_give_back(struct backend *backend, uint64_t *seed)
{
    uint8_t *blocks[256];
    size_t count = 0;
    struct error error;
    uint64_t left = 0;
    bool ok = true;

    for (unsigned shift = 0; count < COUNT(blocks) && shift < 20;) {
        ok &= !backend->calls->free_memory(backend, &left, &error);
        if (left < LEFT_BYTES + SLAB_GRANULE_BYTES)
            break;
        const uint64_t size = max_u64((left - LEFT_BYTES) >> shift, SLAB_GRANULE_BYTES);
        if (backend->calls->allocate(backend, size / SLAB_GRANULE_BYTES * SLAB_GRANULE_BYTES,
                                     &blocks[count], &error))
            shift++;
        else
            count++;
    }
    atomic_store(&shared->most_left, max_u64(left, atomic_load(&shared->most_left)));
    sleep_ms(100 + random_below(seed, 300));
    while (count)
        ok &= !backend->calls->release(backend, blocks[--count], &error);
    sleep_ms(100 + random_below(seed, 200));
    return ok;
}

static bool hog(void)
{
    struct backend *backend = NULL;
    struct error error;
    uint64_t seed = 1;
    bool ok = !backend_open(BACKEND_CUDA, 0, "", &backend, &error);

    for (int cycle = 0; cycle < CYCLES && ok; cycle++)
        ok = grab_and_give_back(backend, &seed);
    return ok;
}

/* A job with scratch of up to 200 MiB, and a buffer that is new each time: both need allocations.
 */
static bool run_greedy_jobs(cubatch *gpu, uint64_t *seed)
{
    const uint8_t value = (uint8_t)(1 + random_below(seed, 255));
    const uint32_t height = 1 + random_below(seed, 200 * 128);
    struct cubatch_job job = {
        .format = CUBATCH_GRAY, .width = 1, .height = 1, .input = {{.data = &value, .size = 1}}};
    struct cubatch_result results[2];
    cubatch_buffer buffer = 0;
    char text[64];

    (void)snprintf(text, sizeof text, "resize=8192x%u,stats", height);
    if (cubatch_run(gpu, text, &job, &results[0]) ||
        cubatch_buffer_alloc(gpu, BUFFER_BYTES, &buffer) ||
        cubatch_buffer_upload(gpu, buffer, height, &value, 1))
        return false;
    job = (struct cubatch_job){.input = {{.buffer = buffer, .size = BUFFER_BYTES}}};
    return !cubatch_run(gpu, "stats", &job, &results[1]) && !cubatch_buffer_free(gpu, buffer) &&
           results[0].record.stats.sum == (uint64_t)value * 8192 * height &&
           results[1].record.stats.sum == value;
}

static bool client(uint64_t seed)
{
    cubatch *gpu = NULL;
    bool ok = !cubatch_connect(fixture_daemon.socket, &gpu);

    while (ok && !atomic_load(&shared->stop))
        ok = run_greedy_jobs(gpu, &seed) && run_mixed_jobs(gpu, seed, 6);
    if (!ok)
        printf("a job failed or was wrong; the last error is \"%s\"\n", cubatch_last_error());
    return ok;
}

TEST(no_job_fails_beside_a_process_that_takes_the_card)
{
    pid_t children[CLIENTS + 1];

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(shared != MAP_FAILED);
    for (unsigned i = 0; i <= CLIENTS; i++)
        if ((children[i] = fork()) == 0)
            _exit(i ? !client(i) : !hog());

    bool ok = child_succeeded(children[0]);
    atomic_store(&shared->stop, true);
    for (unsigned i = 1; i <= CLIENTS; i++)
        ok &= child_succeeded(children[i]);
    print_message(
        "%.0f jobs, %.0f failed allocations and %.0f spills, with at most %.0f MiB left free\n",
        test_daemon_number(&fixture_daemon, "jobs", "completed"),
        test_daemon_number(&fixture_daemon, "memory", "failed_allocations"),
        test_daemon_number(&fixture_daemon, "buffers", "spills"),
        (double)atomic_load(&shared->most_left) / MIB);
    assert_true(ok);
    assert_true(atomic_load(&shared->most_left) < LEFT_BYTES + SLAB_GRANULE_BYTES);
    assert_true(test_daemon_number(&fixture_daemon, "memory", "failed_allocations") > 0);
    assert_int_equal(test_daemon_number(&fixture_daemon, "jobs", "failed"), 0);
}

FIXTURE_MAIN(cmocka_unit_test(no_job_fails_beside_a_process_that_takes_the_card))
