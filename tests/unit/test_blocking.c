/* A new client's regions do not wait for another client's slow tasks. */
#include "daemon/worker/memory/blocking_thread.h"
#include "tests/support/check.h"

#include <poll.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_bool may_end;

static bool move_a_large_slab(struct task *task, struct backend *backend)
{
    (void)task, (void)backend;
    while (!atomic_load(&may_end))
        sched_yield();
    return true;
}

static bool pin_one_more_piece(struct task *task, struct backend *backend)
{
    (void)task, (void)backend;
    sched_yield();
    return atomic_load(&may_end);
}

static bool pin_a_small_region(struct task *task, struct backend *backend)
{
    (void)task, (void)backend;
    return true;
}

static struct task *await_task(struct blocking_thread *blocking)
{
    struct pollfd done = {.fd = blocking->done_fd, .events = POLLIN};
    struct task *task = NULL;

    while (!(task = blocking_thread_collect(blocking)))
        assert_int_equal(poll(&done, 1, 20000), 1);
    return task;
}

TEST(a_small_region_passes_a_moving_slab_and_a_large_region)
{
    struct task tasks[] = {{.is_for_slab = true, .run = move_a_large_slab},
                           {.run = pin_one_more_piece},
                           {.run = pin_a_small_region}};
    struct blocking_thread blocking;
    struct error error;

    assert_int_equal(blocking_thread_start(&blocking, NULL, &error), STATUS_OK);
    for (size_t i = 0; i < COUNT(tasks); i++)
        blocking_thread_submit(&blocking, &tasks[i]);
    assert_ptr_equal(await_task(&blocking), &tasks[2]);
    atomic_store(&may_end, true);

    const struct task *first = await_task(&blocking);
    assert_ptr_equal(await_task(&blocking), first == tasks ? &tasks[1] : tasks);
    blocking_thread_stop(&blocking);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_region_passes_a_moving_slab_and_a_large_region)};

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
