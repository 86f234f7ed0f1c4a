#include "tests/support/fixture.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

const char *fixture_backend;
struct test_daemon fixture_daemon;

int fixture_begin(int argc, char **argv)
{
    fixture_backend = argc > 1 ? argv[1] : "cpu";
    if (backend_is_missing(fixture_backend))
        return EXIT_SKIPPED;
    /* Unbuffered, or a forked child would print it all again. */
    if (setvbuf(stdout, NULL, _IONBF, 0) != 0 ||
        !test_daemon_start(&fixture_daemon, fixture_backend, NULL))
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

int fixture_end(int failures)
{
    /* A worker that crashed would have been replaced, and every result might still be right. */
    bool healthy = test_daemon_number(&fixture_daemon, "worker", "restarts") == 0;

    healthy &= test_daemon_stop(&fixture_daemon, SIGTERM);
    if (!healthy)
        print_error("the daemon lost a worker, or did not stop cleanly\n");
    return failures || !healthy ? EXIT_FAILURE : EXIT_SUCCESS;
}

void check_status(int status, int expected, const char *part, const char *file, int line)
{
    if (status != expected) {
        print_error("%s where %s was expected: %s\n", cubatch_status_name(status),
                    cubatch_status_name(expected), status ? cubatch_last_error() : "");
        _fail(file, line);
    }
    check_contains(cubatch_last_error(), part, file, line);
}

cubatch *connect_to(const struct test_daemon *daemon)
{
    cubatch *gpu = NULL;

    assert_ok(cubatch_connect(daemon->socket, &gpu));
    return gpu;
}

uint8_t *new_region(cubatch *gpu, uint64_t size)
{
    void *data = NULL;

    assert_ok(cubatch_region_alloc(gpu, size, &data));
    return required(data);
}

cubatch_pipeline *open_pipeline(cubatch *gpu, const char *text)
{
    cubatch_pipeline *pipeline = NULL;

    assert_ok(cubatch_pipeline_open(gpu, text, &pipeline));
    return pipeline;
}

cubatch_buffer new_buffer(cubatch *gpu, uint64_t size)
{
    cubatch_buffer buffer = 0;

    assert_ok(cubatch_buffer_alloc(gpu, size, &buffer));
    return buffer;
}

void fill_buffer(cubatch *gpu, cubatch_buffer buffer, uint64_t size, uint64_t seed)
{
    uint8_t *bytes = required(malloc(size));

    random_fill(&seed, bytes, size);
    assert_ok(cubatch_buffer_upload(gpu, buffer, 0, bytes, size));
    free(bytes);
}

cubatch_buffer new_filled(cubatch *gpu, uint64_t size, uint64_t seed)
{
    const cubatch_buffer buffer = new_buffer(gpu, size);

    fill_buffer(gpu, buffer, size, seed);
    return buffer;
}

int place_of(cubatch *gpu, cubatch_buffer buffer)
{
    int place = -1;

    assert_ok(cubatch_buffer_locate(gpu, buffer, &place));
    return place;
}

struct cubatch_job bytes_job(const void *data, uint64_t size)
{
    return (struct cubatch_job){.input = {{.data = data, .size = size}}};
}

struct cubatch_job image_job(const struct shape *shape, const void *data, void *output,
                             uint64_t output_size)
{
    return (struct cubatch_job){.format = shape->format,
                                .width = shape->width,
                                .height = shape->height,
                                .matrix = shape->matrix,
                                .range = shape->range,
                                .input = {{.data = data, .size = shape->size}},
                                .output = {.data = output, .size = output_size}};
}

void assert_stats_of(const struct cubatch_result *result, const uint8_t *bytes, uint64_t size)
{
    const struct cubatch_stats expected = reference_stats(bytes, size);

    assert_string_equal(result->message, "");
    assert_int_equal(result->status, CUBATCH_OK);
    assert_int_equal(result->shape.format, CUBATCH_STATS);
    assert_memory_equal(&result->record.stats, &expected, sizeof expected);
}

void assert_status_becomes(const struct test_daemon *daemon, const char *group, const char *name,
                           double value)
{
    for (int waited = 0; waited < 10000 && test_daemon_number(daemon, group, name) != value;
         waited += 5)
        sleep_ms(5);
    assert_int_equal((int64_t)test_daemon_number(daemon, group, name), (int64_t)value);
}

static bool run_bytes(cubatch *gpu, uint64_t *seed)
{
    const uint64_t size = random_below(seed, random_below(seed, 16) ? 6000 : 400000);
    uint8_t *bytes = required(malloc(size + 1));
    struct cubatch_job job = bytes_job(bytes, size);
    struct cubatch_result result;

    random_fill_runs(seed, bytes, size);
    const struct cubatch_stats expected = reference_stats(bytes, size);
    bool right = !cubatch_run(gpu, "stats", &job, &result) &&
                 stats_are_equal(&result.record.stats, &expected);

    free(bytes);
    return right;
}

static bool run_image(cubatch *gpu, uint64_t *seed)
{
    const struct shape in = random_image(seed, 160);
    const struct shape rgb = shape_make(FORMAT_RGB, in.width, in.height, 3);
    uint8_t *bytes = required(malloc(in.size));
    char text[128] = "convert=rgb,";
    struct shape out;

    random_fill(seed, bytes, in.size);
    random_step(seed, &rgb, 160, text + strlen(text), sizeof text - strlen(text));
    uint8_t *expected = required(reference_run(text, &in, bytes, &out));
    uint8_t *made = required(calloc(1, out.size));
    struct cubatch_job job = image_job(&in, bytes, made, out.size);
    bool right = !cubatch_run(gpu, text, &job, NULL) && memcmp(made, expected, out.size) == 0;

    free(made);
    free(expected);
    free(bytes);
    return right;
}

bool run_mixed_jobs(cubatch *gpu, uint64_t seed, unsigned rounds)
{
    const uint64_t first_seed = seed;

    for (unsigned round = 0; round < rounds; round++) {
        if (round % 3 ? run_bytes(gpu, &seed) : run_image(gpu, &seed))
            continue;
        printf("round %u of seed %u is wrong; the last error is \"%s\"\n", round,
               (unsigned)first_seed, cubatch_last_error());
        return false;
    }
    return true;
}

pid_t worker_of(const struct test_daemon *daemon)
{
    const pid_t worker = (pid_t)test_daemon_number(daemon, "worker", "pid");

    if (worker <= 0)
        abort();
    return worker;
}

static int descriptors_of(pid_t process)
{
    char path[64];
    int count = 0;

    (void)snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *directory = required(opendir(path));
    while (readdir(directory))
        count++;
    assert_int_equal(closedir(directory), 0);
    return count;
}

int count_descriptors(const struct test_daemon *daemon)
{
    return descriptors_of(worker_of(daemon)) + descriptors_of(daemon->pid);
}

void assert_nothing_left(const struct test_daemon *daemon, int descriptors)
{
    assert_status_becomes(daemon, NULL, "clients", 0);
    assert_status_becomes(daemon, "regions", "bytes", 0);
    assert_status_becomes(daemon, "buffers", "bytes", 0);
    assert_status_becomes(daemon, "memory", "used", 0);
    for (int waited = 0; waited < 10000 && count_descriptors(daemon) > descriptors; waited += 10)
        sleep_ms(10);
    /* One more for the connection that has just asked for the worker's pid, if it is still open. */
    assert_in_range(count_descriptors(daemon), 1, descriptors + 1);
}

bool child_succeeded(pid_t child)
{
    int status = -1;

    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
