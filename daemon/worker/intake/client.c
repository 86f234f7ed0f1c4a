#include "daemon/worker/intake/client.h"

#include "daemon/worker/intake/control.h"
#include "daemon/worker/run/results.h"
#include "daemon/worker/run/state.h"
#include "daemon/worker/schedule/expiry.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

/* An idle connection soon costs the loop nothing. */
#define DOZE_AFTER_NS NS_PER_MS
/* Jobs from one ring in one turn of the loop. */
#define TAKE_MAX 256U
/* Entries were last written on another core, so they are fetched this far ahead. */
#define PREFETCH_JOBS 16U

static void free_client(struct client *client)
{
    memory_close_account(client->account);
    free(client->jobs);
    shm_unmap(client->journal, sizeof *client->journal);
    ring_unmap(&client->ring);
    free(client);
}

enum status client_create(struct worker *worker, uint64_t session, uint32_t uid, uint32_t slots,
                          struct wire_fds *fds, struct error *error)
{
    if (fds->count != 3)
        return failure(error, STATUS_LIMIT, "the worker has run out of descriptors");
    struct client *client = calloc(1, sizeof *client);
    if (!client)
        return failure_memory(error);
    *client = (struct client){.worker = worker,
                              .session = session,
                              .doorbell = fds->fds[2],
                              .jobs = calloc(slots, sizeof(struct job)),
                              .account = memory_open_account(&worker->scheduler.memory, uid),
                              .awaited = 1};
    list_init(&client->awake);
    list_init(&client->unpublished);
    list_init(&client->detaching);
    list_init(&client->removing);
    list_init(&client->expiring);

    void *journal = NULL;
    enum status status = client->jobs && client->account ? STATUS_OK : failure_memory(error);
    if (!status)
        status = scheduler_reserve(&worker->scheduler, worker->clients.count + 1, error);
    if (!status)
        status = ring_map(&client->ring, fds->fds[0], slots, error);
    if (!status)
        status = shm_map(fds->fds[1], sizeof *client->journal, &journal, error);
    client->journal = journal;
    if (!status)
        status = handle_put(&worker->clients, session, client, error);
    if (status)
        free_client(client);
    else
        fds->count--;
    return status;
}

void client_destroy(struct client *client)
{
    assert(client->stopped && client->job_count == 0 && client->region_count == 0);
    list_remove(&client->unpublished);
    list_remove(&client->detaching);
    list_remove(&client->removing);
    list_remove(&client->expiring);
    handle_remove(&client->worker->clients, client->session);
    fd_close(&client->doorbell);
    free_client(client);
}

static void wake(struct client *client)
{
    client->active_ns = client->worker->now_ns;
    if (client->running && list_is_empty(&client->awake)) {
        /* Only a saving: a client that still sees the flag rings for nothing. */
        atomic_store_explicit(&client->ring.submitted.cursor->asleep, 0, memory_order_relaxed);
        list_append(&client->worker->awake, &client->awake);
    }
}

void client_publish(struct client *client)
{
    list_remove(&client->unpublished);
    /* A client that has gone is the supervisor's to notice. */
    if (ring_queue_publish(&client->ring.completed, journal_read(&client->journal->completed)))
        (void)doorbell_ring(client->doorbell);
    wake(client);
}

/* The client's core has the line. Taking it now, while the job runs, saves a stall at its end. */
static void prefetch_for_write(const struct ring_result *result)
{
#ifdef __x86_64__
    /* The builtin gives a read prefetch unless the build is for particular processors. */
    __asm__ volatile("prefetchw %0" : : "m"(*result));
#else
    __builtin_prefetch(result, 1);
#endif
}

static enum status check_continuation(const struct job *job, struct error *error)
{
    if ((job->flags & RING_CONTINUES) && job_is_piece(job) &&
        !journal_kept(job->client->journal, job->pipeline->handle))
        return failure(error, STATUS_BAD_REQUEST,
                       "the piece continues no item: the one before it failed, or was the last");
    return STATUS_OK;
}

/* Under load, each class gets four times the share of the one below. */
static uint8_t cost_factor_of(const struct client *client)
{
    const uint32_t priority =
        atomic_load_explicit(&client->ring.header->priority, memory_order_relaxed);

    return priority == RING_HIGH_PRIORITY ? 1 : priority == RING_LOW_PRIORITY ? 16 : 4;
}

/* `marks` are the journal's, for a job that an earlier worker had. */
static void start_job(struct client *client, uint32_t slot, unsigned marks)
{
    const size_t first_line = offsetof(struct ring_job, spans[1]);
    const struct ring_job *shared = &client->ring.jobs[slot];
    struct job *job = &client->jobs[slot];
    struct ring_job entry;
    struct error error;

    /* The client can still write the slot. The fences keep the compiler from reading it again in
     * place of the copy. */
    memcpy(&entry, shared, first_line);
    atomic_signal_fence(memory_order_seq_cst);
    client->has_long_entries = ring_job_spans(&entry) > 1;
    if (client->has_long_entries)
        memcpy(&entry.spans[1], &shared->spans[1], sizeof entry - first_line);
    atomic_signal_fence(memory_order_seq_cst);

    prefetch_for_write(&client->ring.results[slot]);
    job->client = client;
    job->slot = slot;

    const enum status status = job_prepare(job, &entry, &client->resources, &error);
    job->cost_factor = cost_factor_of(client);
    job->started = marks & JOURNAL_STARTED;
    job->suspect = marks & JOURNAL_SUSPECT;
    if (status || check_continuation(job, &error) ||
        ((entry.deadline_ms || entry.cancelled) && expiry_check(job, &error)) ||
        (job->pipeline->pipeline.keeps_state && state_attach(job, &error)) ||
        scheduler_admit(&client->worker->scheduler, job, client->worker->now_ns, &error)) {
        free(job->launch);
        if (job->pipeline && !job->pipeline->has_job)
            state_settle(job->pipeline, false);
        result_refuse(job, &error);
        return;
    }
    job_hold(job);
    client->job_count++;
    if (job->pipeline->pipeline.keeps_state) {
        job->pipeline->has_job = true;
        client->frame_count++;
    }
}

static bool must_wait(const struct client *client, const struct ring_job *shared)
{
    const struct open_pipeline *open =
        client->frame_count ? handle_find(&client->resources.pipelines, shared->pipeline) : NULL;

    return (client->job_count && (shared->flags & RING_ORDERED_FLAGS)) || (open && open->has_job);
}

static void prefetch_entry(const struct client *client, uint32_t slot)
{
    __builtin_prefetch(&client->ring.jobs[slot]);
    if (client->has_long_entries)
        __builtin_prefetch(&client->ring.jobs[slot].spans[1]);
}

static uint64_t take(struct client *client, uint64_t most)
{
    const struct ring_queue *queue = &client->ring.submitted;
    const uint64_t head = journal_read(&client->journal->taken);
    uint64_t waiting = 0;
    struct error error;

    client->blocked = false;
    if (journal_count_waiting(client->journal, &client->ring, &waiting, &error)) {
        control_report_broken(client, &error);
        return 0;
    }

    const uint64_t count = min_u64(waiting, most);
    /* A client with one job in flight uses the same slot again, so its entry can come now. */
    if (count == 1)
        prefetch_entry(client, client->last_slot);
    for (uint64_t i = 0, fetched = 0; i < count; i++) {
        uint32_t slot = ring_queue_get(queue, head + i);

        for (; fetched < min_u64(i + PREFETCH_JOBS, count); fetched++)
            prefetch_entry(client, ring_queue_get(queue, head + fetched) & queue->mask);
        if (journal_check_slot(client->journal, &client->ring, slot, &error)) {
            control_report_broken(client, &error);
            break;
        }
        /* A job stays in the ring until those that it follows have committed. So the journal never
         * holds both, and a new worker need know nothing of order. */
        client->blocked = must_wait(client, &client->ring.jobs[slot]);
        if (client->blocked)
            return i;
        journal_take(client->journal, slot);
        client->last_slot = slot;
        start_job(client, slot, 0);
    }
    return count;
}

bool client_take(struct client *client)
{
    if (take(client, TAKE_MAX)) {
        client->active_ns = client->worker->now_ns;
        return true;
    }
    if (client->running && client->worker->now_ns - client->active_ns > DOZE_AFTER_NS)
        client_doze(client);
    return false;
}

void client_take_all(struct client *client)
{
    if (client->running)
        take(client, client->ring.slots);
}

bool client_doze(struct client *client)
{
    /* A blocked client is woken by the end of its jobs. */
    bool empty = client->blocked ||
                 ring_queue_arm(&client->ring.submitted, journal_read(&client->journal->taken));

    if (empty)
        list_remove(&client->awake);
    return empty;
}

void client_answer_doorbell(struct client *client)
{
    /* The supervisor may not hear that the client has gone until its last request is answered. */
    if (!doorbell_clear(client->doorbell))
        client_stop(client);
    expiry_look_for_cancellations(client);
    wake(client);
}

enum status client_resume(struct client *client, struct error *error)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    struct journal_job unfinished[RING_SLOTS];

    if (client->stopped)
        return STATUS_OK;
    if (epoll_ctl(client->worker->epoll_fd, EPOLL_CTL_ADD, client->doorbell, &event) < 0)
        return failure_errno(error, "cannot watch a doorbell");
    client->running = true;

    uint32_t count = journal_recover(client->journal, client->ring.slots, unfinished);
    for (uint32_t i = 0; i < count; i++)
        start_job(client, unfinished[i].slot, unfinished[i].marks);
    client_publish(client);
    return STATUS_OK;
}

void client_stop(struct client *client)
{
    static const struct error gone = {.status = STATUS_DISCONNECTED};

    client->running = false;
    client->stopped = true;
    list_remove(&client->awake);
    /* Closing would not do it, since the supervisor holds the socket too. The call fails only if
     * it has been made before. */
    (void)epoll_ctl(client->worker->epoll_fd, EPOLL_CTL_DEL, client->doorbell, NULL);
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++) {
        struct queue *queue = &client->worker->scheduler.queues[lane_class];
        struct client_queue *line = &client->lines[lane_class];

        for (struct job *job; (job = line->first); scheduler_abandon(job, &gone))
            queue_remove(queue, line, NULL, job);
        pace_release(&client->worker->scheduler.paces[lane_class], line);
    }
}
