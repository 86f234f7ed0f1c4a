/* The ring with both ends in one process, where ThreadSanitizer can see them, and its journal. */
#include "daemon/ipc/journal.h"
#include "proto/ring.h"
#include "proto/util/shm.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#define SLOTS 8U
#define JOBS 100000U
#define PATIENCE_MS 20000

static struct ring ring;
static int doorbells[2];

/* Returns the new tail, or `head` if a wake-up was lost. */
static uint64_t await(struct ring_queue *queue, uint64_t head, int doorbell)
{
    struct pollfd watched = {.fd = doorbell, .events = POLLIN};

    while (ring_queue_tail(queue) == head && ring_queue_arm(queue, head))
        if (poll(&watched, 1, PATIENCE_MS) != 1 || !doorbell_clear(doorbell))
            return head;
    return ring_queue_tail(queue);
}

/* Answers each group of jobs backwards, with three times its number. */
static void *serve(void *unused)
{
    for (uint64_t head = 0, tail = 0; (tail = await(&ring.submitted, head, doorbells[1])) != head;
         head = tail) {
        for (uint64_t i = head; i < tail; i++) {
            uint32_t slot = ring_queue_get(&ring.submitted, head + tail - 1 - i);

            ring.results[slot].record[0] = 3 * ring.jobs[slot].pipeline;
            ring_queue_put(&ring.completed, i, slot);
        }
        if (ring_queue_publish(&ring.completed, tail) && !doorbell_ring(doorbells[1]))
            break;
    }
    return unused;
}

TEST(no_job_or_wake_up_is_lost)
{
    uint32_t free_slots[SLOTS];
    uint32_t free_count = 0;
    uint64_t submitted = 0;
    uint64_t seed = 1;
    struct error error;
    pthread_t server;
    int fd = -1;

    assert_int_equal(ring_create(SLOTS, &fd, &error), STATUS_OK);
    assert_int_equal(ring_map(&ring, fd, SLOTS, &error), STATUS_OK);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, doorbells), 0);
    assert_int_equal(pthread_create(&server, NULL, serve, NULL), 0);
    for (; free_count < SLOTS; free_count++)
        free_slots[free_count] = free_count;
    for (uint64_t head = 0; head < JOBS;) {
        for (uint32_t n = 1 + random_below(&seed, SLOTS); n && free_count; n--) {
            ring.jobs[free_slots[--free_count]].pipeline = submitted;
            ring_queue_put(&ring.submitted, submitted++, free_slots[free_count]);
        }
        assert_true(!ring_queue_publish(&ring.submitted, submitted) || doorbell_ring(doorbells[0]));

        const uint64_t tail = await(&ring.completed, head, doorbells[0]);
        assert_int_not_equal(tail, head);
        for (; head < tail; head++) {
            uint32_t slot = ring_queue_get(&ring.completed, head);

            assert_int_equal(ring.results[slot].record[0], 3 * ring.jobs[slot].pipeline);
            free_slots[free_count++ % SLOTS] = slot;
        }
    }
    fd_close(&doorbells[0]);
    assert_int_equal(pthread_join(server, NULL), 0);
    assert_false(doorbell_ring(doorbells[1]));
    fd_close(&doorbells[1]);
    ring_unmap(&ring);
    fd_close(&fd);
}

/* A worker dies after any step, perhaps between a slot's word and the count that follows it. */
TEST(the_journal_recovers_from_a_death_at_any_store)
{
    struct journal *journal = required(calloc(1, sizeof *journal));
    struct journal_job model[SLOTS] = {0};
    struct journal_job found[SLOTS];
    bool unfinished[SLOTS] = {0};
    uint64_t counts[2] = {0}; /* taken, completed */
    uint64_t seed = 2;

    for (int step = 0; step < 20000; step++) {
        const uint32_t slot = random_below(&seed, SLOTS);
        const bool commits = unfinished[slot];

        if (commits)
            journal_commit(journal, slot);
        else
            journal_take(journal, slot);
        model[slot] = (struct journal_job){counts[commits]++, slot, 0};
        unfinished[slot] = !commits;
        if (random_below(&seed, 4))
            continue;
        atomic_fetch_sub(commits ? &journal->completed : &journal->taken, random_below(&seed, 2));

        const uint32_t count = journal_recover(journal, SLOTS, found);
        assert_int_equal(journal_read(&journal->taken), counts[0]);
        assert_int_equal(journal_read(&journal->completed), counts[1]);
        assert_int_equal(count, counts[0] - counts[1]);
        for (uint32_t i = 0; i < count; i++) {
            struct journal_job *job = &model[found[i].slot];

            assert_true(unfinished[job->slot] && (i == 0 || found[i - 1].position < job->position));
            assert_memory_equal(&found[i], job, sizeof *job);
            job->marks = random_next(&seed) & JOURNAL_MARKS_MASK;
            journal_set_marks(journal, job->slot, job->marks);
        }
    }
    free(journal);
}

TEST(kept_state_counts_from_its_writers_commit)
{
    struct journal *journal = required(calloc(1, sizeof *journal));
    const uint64_t pipeline = 7 << 16 | 3;
    const uint64_t *kept = NULL;

    for (uint64_t value = 1; value < 20; value++) {
        const uint32_t slot = value / 3 % SLOTS;

        journal_take(journal, slot);
        /* As often as workers die before the commit. */
        for (uint64_t attempt = 0; attempt <= value % 3; attempt++) {
            journal_keep(journal, slot, pipeline, &value, 1);
            kept = journal_kept(journal, pipeline);
            assert_int_equal(kept ? *kept : 0, value - 1);
        }
        journal_commit(journal, slot);
        assert_int_equal(*(const uint64_t *)required((void *)journal_kept(journal, pipeline)),
                         value);
    }
    assert_null(journal_kept(journal, pipeline + (1 << 16)));
    journal_take(journal, 0);
    journal_keep(journal, 0, pipeline, NULL, 0);
    assert_non_null(journal_kept(journal, pipeline));
    journal_commit(journal, 0);
    assert_null(journal_kept(journal, pipeline));
    free(journal);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_job_or_wake_up_is_lost),
        cmocka_unit_test(the_journal_recovers_from_a_death_at_any_store),
        cmocka_unit_test(kept_state_counts_from_its_writers_commit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
