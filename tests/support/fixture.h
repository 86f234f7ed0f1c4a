/* What the library's tests share: one daemon for the program, and jobs with known answers. */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include "proto/bounds.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

extern const char *fixture_backend;
extern struct test_daemon fixture_daemon;

/* The whole of a test program's main. Its argument is the backend. */
#define FIXTURE_MAIN(...)                                                                          \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        int exit_code = fixture_begin(argc, argv);                                                 \
                                                                                                   \
        return exit_code ? exit_code : fixture_end(cmocka_run_group_tests(tests, NULL, NULL));     \
    }
int fixture_begin(int argc, char **argv);
int fixture_end(int failures);

void check_status(int status, int expected, const char *part, const char *file, int line);
#define assert_ok(call) check_status(call, CUBATCH_OK, "", __FILE__, __LINE__)
#define assert_fails(call, status, part) check_status(call, status, part, __FILE__, __LINE__)

cubatch *connect_to(const struct test_daemon *daemon);
uint8_t *new_region(cubatch *gpu, uint64_t size);
cubatch_pipeline *open_pipeline(cubatch *gpu, const char *text);

cubatch_buffer new_buffer(cubatch *gpu, uint64_t size);
/* These two give a buffer the bytes that random_fill makes from the seed. */
void fill_buffer(cubatch *gpu, cubatch_buffer buffer, uint64_t size, uint64_t seed);
cubatch_buffer new_filled(cubatch *gpu, uint64_t size, uint64_t seed);
/* Returns the buffer's cubatch_place. */
int place_of(cubatch *gpu, cubatch_buffer buffer);

struct cubatch_job bytes_job(const void *data, uint64_t size);
struct cubatch_job image_job(const struct shape *shape, const void *data, void *output,
                             uint64_t output_size);
void assert_stats_of(const struct cubatch_result *result, const uint8_t *bytes, uint64_t size);

/* Waits up to ten seconds for a field of status to take a value. */
void assert_status_becomes(const struct test_daemon *daemon, const char *group, const char *name,
                           double value);

/* Runs `rounds` blocking jobs, of bytes and of images, that depend on the seed. Returns whether
 * all were right, and prints any that is not. It can be used in threads and child processes. */
bool run_mixed_jobs(cubatch *gpu, uint64_t seed, unsigned rounds);

/* Of the supervisor and its worker. */
int count_descriptors(const struct test_daemon *daemon);

/* Waits up to ten seconds for the daemon to hold nothing of any client's. */
void assert_nothing_left(const struct test_daemon *daemon, int descriptors);

pid_t worker_of(const struct test_daemon *daemon);

/* Whether the child exited with 0. */
bool child_succeeded(pid_t child);

#endif
