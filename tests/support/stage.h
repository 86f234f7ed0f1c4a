/* For tests of users' kernels and of faults: a daemon of the test's own, on the GPU or else
 * cubatchd-fragile, and a client with the kernels of mischief.h. */
#ifndef TESTS_SUPPORT_STAGE_H
#define TESTS_SUPPORT_STAGE_H

#include "tests/support/fixture.h"
#include "tests/support/mischief.h"

#define ACTOR_BYTES (4 * MIB)

struct actor {
    cubatch *gpu;
    cubatch_kernel act;
    cubatch_kernel shift;
    uint8_t *in; /* random, and never MISCHIEF_TRIGGER */
    uint8_t *out;
};

extern struct test_daemon stage;

/* The whole of a test program's main. Its argument is the backend. */
#define STAGE_MAIN(...)                                                                            \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        int exit_code = stage_begin(argc, argv);                                                   \
                                                                                                   \
        return exit_code ? exit_code : cmocka_run_group_tests(tests, NULL, NULL) != 0;             \
    }
#define ON_STAGE(test) cmocka_unit_test_teardown(test, stage_stop)
int stage_begin(int argc, char **argv);

void stage_start(const char *options);
/* Closes the actors too. */
int stage_stop(void **state);

bool stage_is_fragile(void);
int stage_restarts(void);
/* Waits until a worker is ready, and returns it. */
pid_t stage_worker(void);

struct actor *actor_join(void);

struct cubatch_argument memory_at(const void *data, uint64_t size);
struct cubatch_job step_job(cubatch_pipeline *pipeline, const uint8_t *in, uint8_t *out,
                            uint64_t size, uint64_t tag);
struct cubatch_result reap_one(cubatch *gpu);

/* Whether each byte of `out` is that of `in` plus `amount`. */
bool is_shifted(const uint8_t *in, const uint8_t *out, uint64_t size, int amount);

#endif
