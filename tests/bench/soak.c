/* cubatch-soak [SECONDS]: keeps a daemon busy with every kind of client, and shows whether its
 * memory and descriptors stay flat. It uses the CPU backend, in cubatchd-fragile so that users'
 * kernels run too. */
#include "proto/util/clock.h"
#include "tests/support/stage.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CLIENTS 6
#define SAMPLES 10
/* The first samples see caches and heaps fill. */
#define SETTLED_SAMPLE 3
#define GROWTH_KIB_MAX 512

static unsigned seconds = 600;

static long resident_kib(pid_t process)
{
    char text[128] = "";
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/%d/statm", process);
    FILE *file = required(fopen(path, "re"));
    assert_non_null(fgets(text, sizeof text, file));
    assert_int_equal(fclose(file), 0);
    return strtol(required(strchr(text, ' ')), NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}

static void use_kernels(uint64_t *seed)
{
    const struct actor *actor = actor_join();
    struct cubatch_job job =
        step_job(open_pipeline(actor->gpu, "kernel=shift:1"), actor->in, actor->out, 70000, 0);
    cubatch_kernel kernel = 0;
    struct act act;
    char source[64];

    /* Far more than the cache keeps, and some that do not compile. */
    (void)snprintf(source, sizeof source, "__global__ void act%u() {%s", random_next(seed),
                   random_below(seed, 4) ? "}" : "");
    (void)cubatch_kernel_load(actor->gpu, &(struct cubatch_code){.data = source}, &kernel, NULL);
    for (int i = 0; i < 20; i++) {
        job.deadline_ms = random_below(seed, 3);
        assert_ok(cubatch_submit(actor->gpu, &job, 1, NULL, 0));
    }
    assert_ok(cubatch_cancel_all(actor->gpu));
    job = act_job(&act, actor->act, memory_at(actor->in, 9), memory_at(actor->in, 9), MISCHIEF_NONE,
                  0);
    job.flags = CUBATCH_AFTER_EARLIER;
    assert_ok(cubatch_run(actor->gpu, NULL, &job, NULL));
}

static void use_the_rest(uint64_t *seed)
{
    static uint8_t bytes[3 * MIB];
    cubatch *gpu = connect_to(&stage);

    for (int i = 0; i < 4; i++) {
        const uint64_t size = 1 + random_below(seed, sizeof bytes);
        cubatch_buffer buffer = 0;

        assert_true(run_mixed_jobs(gpu, random_next(seed), 12));
        assert_ok(cubatch_buffer_alloc(gpu, size, &buffer));
        assert_ok(cubatch_buffer_upload(gpu, buffer, 0, bytes, size));
        cJSON_Delete(test_daemon_ask(
            &stage,
            i % 2 ? "{\"cmd\":\"run\",\"pipeline\":\"stats\",\"data\":\"AQIJ\"}\n" : "{\"cmd\"\n"));
    }
}

/* Returns how many clients there were. A third are killed part of the way through. */
static unsigned churn(uint64_t *seed, uint64_t until_ns)
{
    unsigned clients = 0;

    for (; clock_now_ns() < until_ns; clients += CLIENTS) {
        pid_t children[CLIENTS];

        for (int i = 0; i < CLIENTS; i++) {
            uint64_t own = random_next(seed);

            if ((children[i] = fork()) == 0 && setenv("CMOCKA_TEST_ABORT", "1", 1) == 0) {
                (i % 2 ? use_kernels : use_the_rest)(&own);
                _exit(EXIT_SUCCESS);
            }
            assert_true(children[i] > 0);
        }
        sleep_ms(random_below(seed, 120));
        for (int i = 0; i < CLIENTS; i++)
            assert_true(i < CLIENTS / 3
                            ? kill(children[i], SIGKILL) == 0 && waitpid(children[i], NULL, 0) > 0
                            : child_succeeded(children[i]));
    }
    return clients;
}

/* The cache of kernels is bounded, and takes a descriptor for each. */
static int descriptors_at_rest(void)
{
    assert_status_becomes(&stage, NULL, "clients", 0);
    assert_status_becomes(&stage, "kernels", "compiling", 0);
    assert_status_becomes(&stage, "memory", "used", 0);

    const int cached = (int)test_daemon_number(&stage, "kernels", "cached");
    int least = INT32_MAX;
    for (int i = 0; i < 5; i++, sleep_ms(20))
        least = (int)min_u64((uint64_t)least, (uint64_t)count_descriptors(&stage));
    return least - cached;
}

TEST(memory_and_descriptors_stay_flat)
{
    long settled_kib = 0;
    long kib = 0;
    uint64_t seed = 5;
    unsigned clients = 0;

    stage_start("--device-memory 16M");
    const pid_t worker = stage_worker();
    const int first = descriptors_at_rest();
    const uint64_t start_ns = clock_now_ns();

    printf("seconds  clients     jobs  compiled  cached  supervisor KiB  worker KiB  other "
           "descriptors\n");
    for (unsigned sample = 1; sample <= SAMPLES; sample++) {
        clients += churn(&seed, start_ns + seconds * NS_PER_S / SAMPLES * sample);

        const int descriptors = descriptors_at_rest();
        kib = resident_kib(stage.pid) + resident_kib(worker);
        printf("%7.0f %8u %8.0f %9.0f %7.0f %15ld %11ld %18d\n",
               (double)(clock_now_ns() - start_ns) / NS_PER_S, clients,
               test_daemon_number(&stage, "jobs", "completed"),
               test_daemon_number(&stage, "kernels", "compilations"),
               test_daemon_number(&stage, "kernels", "cached"), resident_kib(stage.pid),
               resident_kib(worker), descriptors);
        assert_in_range(descriptors, first - 1, first + 1);
        settled_kib = sample <= SETTLED_SAMPLE && kib > settled_kib ? kib : settled_kib;
    }
    assert_int_equal(stage_restarts(), 0);
    assert_in_range(kib, 1, settled_kib + GROWTH_KIB_MAX);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {ON_STAGE(memory_and_descriptors_stay_flat)};
    const int exit_code = stage_begin(1, argv);

    seconds = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : seconds;
    return exit_code ? exit_code : cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
