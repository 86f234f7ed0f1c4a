#include "tests/support/stage.h"

#include <signal.h>
#include <stdio.h>

struct test_daemon stage;
static struct actor actors[16];
static unsigned actor_count;

bool stage_is_fragile(void)
{
    return strcmp(fixture_backend, "cpu") == 0;
}

int stage_begin(int argc, char **argv)
{
    struct test_daemon daemon;
    cubatch_kernel kernel = 0;
    cubatch *gpu = NULL;

    fixture_backend = argc > 1 ? argv[1] : "cpu";
    if (backend_is_missing(fixture_backend))
        return EXIT_SKIPPED;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    if (setvbuf(stdout, NULL, _IONBF, 0) != 0 || !test_daemon_start(&daemon, "cpu", NULL) ||
        cubatch_connect(daemon.socket, &gpu))
        return EXIT_FAILURE;

    const int status = cubatch_kernel_load(
        gpu, &(struct cubatch_code){.data = "__global__ void f() {}"}, &kernel, NULL);
    const bool lacks_compiler =
        status == CUBATCH_UNSUPPORTED && strstr(cubatch_last_error(), "finds no libnvrtc");
    if (lacks_compiler)
        printf("skipped: %s\n", cubatch_last_error());
    cubatch_close(gpu);
    if (stage_is_fragile())
        test_daemon_program = "cubatchd-fragile";
    return !test_daemon_stop(&daemon, SIGTERM) ? EXIT_FAILURE
           : lacks_compiler                    ? EXIT_SKIPPED
                                               : EXIT_SUCCESS;
}

void stage_start(const char *options)
{
    assert_true(test_daemon_start(&stage, fixture_backend, options));
}

int stage_stop(void **state)
{
    (void)state;
    while (actor_count)
        cubatch_close(actors[--actor_count].gpu);
    return stage.pid && !test_daemon_stop(&stage, SIGTERM);
}

int stage_restarts(void)
{
    return (int)test_daemon_number(&stage, "worker", "restarts");
}

pid_t stage_worker(void)
{
    assert_status_becomes(&stage, NULL, "ready", 1);
    return worker_of(&stage);
}

struct actor *actor_join(void)
{
    struct actor *actor = &actors[actor_count++];
    struct cubatch_code code = {.data = mischief_source, .function = "act"};
    uint64_t seed = actor_count;

    actor->gpu = connect_to(&stage);
    assert_ok(cubatch_kernel_load(actor->gpu, &code, &actor->act, NULL));
    code.function = "shift";
    assert_ok(cubatch_kernel_load(actor->gpu, &code, &actor->shift, NULL));
    actor->in = new_region(actor->gpu, 2 * ACTOR_BYTES);
    actor->out = actor->in + ACTOR_BYTES;
    for (uint64_t i = 0; i < ACTOR_BYTES; i++)
        actor->in[i] = (uint8_t)random_below(&seed, 200);
    return actor;
}

struct cubatch_argument memory_at(const void *data, uint64_t size)
{
    return (struct cubatch_argument){.data = data, .size = size};
}

struct cubatch_job step_job(cubatch_pipeline *pipeline, const uint8_t *in, uint8_t *out,
                            uint64_t size, uint64_t tag)
{
    return (struct cubatch_job){.pipeline = pipeline,
                                .tag = tag,
                                .input = {{.data = in, .size = size}},
                                .output = {.data = out, .size = size}};
}

struct cubatch_result reap_one(cubatch *gpu)
{
    struct cubatch_result result;
    size_t count = 0;

    assert_ok(cubatch_reap(gpu, &result, 1, &count, 60000));
    assert_int_equal(count, 1);
    return result;
}

bool is_shifted(const uint8_t *in, const uint8_t *out, uint64_t size, int amount)
{
    for (uint64_t i = 0; i < size; i++)
        if (out[i] != (uint8_t)(in[i] + amount))
            return false;
    return true;
}
