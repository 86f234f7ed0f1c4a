#include "daemon/worker/intake/client.h"

#include "daemon/worker/intake/notify.h"
#include "daemon/worker/intake/videos.h"
#include "daemon/worker/run/commit.h"
#include "daemon/worker/run/job_plans.h"
#include "daemon/worker/run/prepare.h"
#include "daemon/worker/run/records.h"
#include "daemon/worker/run/state.h"
#include "daemon/worker/schedule/expiry.h"
#include "proto/util/shm.h"

#include <sys/epoll.h>

/* A ring that has been empty for this long is left to its doorbell, and costs the loop nothing. */
#define DOZE_AFTER_NS NS_PER_MS
/* The worker takes at most this many direct jobs from one ring in one turn of its loop. It launches
 * nothing meanwhile, so a higher limit could leave the device idle. */
#define TAKE_MAX 256U
/* Other jobs take longer to prepare, so each counts as this many direct jobs. A job with an
 * extension block counts most, because it may need a plan of its own. */
#define PLAIN_JOB_COST 2U
#define EXTENDED_JOB_COST 4U
/* Entries were last written on another core, so they are fetched this far ahead. */
#define PREFETCH_JOBS 16U

void intake_init(struct intake *intake, struct scheduler *scheduler, int epoll_fd)
{
    *intake = (struct intake){.scheduler = scheduler,
                              .programs.blocking = scheduler->setup.blocking,
                              .epoll_fd = epoll_fd};
    list_init(&intake->programs.usable);
    list_init(&intake->programs.modules);
    list_init(&intake->kept_models);
    list_init(&intake->awake);
    list_init(&intake->removing);
    list_init(&intake->loans);
    list_init(&intake->detaching);
}

static void wake(struct client *client)
{
    struct ring_reader *reader = &client->reader;

    reader->active_ns = client->intake->now_ns;
    if (reader->running && list_is_empty(&reader->awake)) {
        /* This only saves work: a client that still sees the flag rings for nothing. */
        atomic_store_explicit(&client_ring(client)->shared.submitted.cursor->asleep, 0,
                              memory_order_relaxed);
        list_append(&client->intake->awake, &reader->awake);
    }
}

static void on_trial_done(struct job_trial *trial)
{
    wake(container_of(trial, struct client, trial));
}

void client_wake_ring(struct ring_end *ring)
{
    wake(container_of(ring, struct client, scheduled.ring));
}

static void free_client(struct client *client)
{
    struct ring_end *ring = client_ring(client);

    scheduler_remove_client(&client->scheduled);
    free(client->jobs);
    shm_unmap(ring->journal, sizeof *ring->journal);
    ring_unmap(&ring->shared);
    free(client);
}

enum status client_create(struct intake *intake, uint64_t session, const struct attach_info *info,
                          struct wire_fds *fds, struct error *error)
{
    if (fds->count != 3)
        return failure(error, STATUS_LIMIT, "the worker has run out of descriptors");
    struct client *client = calloc(1, sizeof *client);
    if (!client)
        return failure_memory(error);
    client->intake = intake;
    client->doorbell = fds->fds[2];
    client->jobs = calloc(info->slots, sizeof *client->jobs);
    client->resources.images = intake->scheduler->setup.settings.images;
    client->trial =
        (struct job_trial){.models = &intake->scheduler->models, .on_done = on_trial_done};
    client->awaited = 1;
    client->denies_high_priority = info->denies_high_priority;
    list_init(&client->reader.awake);
    list_init(&client->removal.link);
    list_init(&client->loan.link);
    list_init(&client->detaching);

    void *journal = NULL;
    enum status status = scheduler_add_client(intake->scheduler, &client->scheduled, session, info,
                                              intake->clients.count + 1, error);
    if (!status && !client->jobs)
        status = failure_memory(error);
    if (!status)
        status = ring_map(&client_ring(client)->shared, fds->fds[0], info->slots, error);
    if (!status)
        status = shm_map(fds->fds[1], sizeof(struct journal), &journal, error);
    client_ring(client)->journal = journal;
    if (!status)
        status = handle_put(&intake->clients, session, client, error);
    if (status)
        free_client(client);
    else
        fds->count--;
    return status;
}

void client_destroy(struct client *client)
{
    assert(client_ring(client)->closed);
    list_remove(&client->detaching);
    list_remove(&client->removal.link);
    handle_remove(&client->intake->clients, client_session(client));
    fd_close(&client->doorbell);
    free_client(client);
}

void client_stop(struct client *client)
{
    client->reader.running = false;
    list_remove(&client->reader.awake);
    job_trial_cancel(&client->trial);
    /* Closing the doorbell would not remove it, since the supervisor holds the socket too. The call
     * fails only if it has been made before. */
    (void)epoll_ctl(client->intake->epoll_fd, EPOLL_CTL_DEL, client->doorbell, NULL);
    scheduler_close_client(client->intake->scheduler, &client->scheduled);
}

void client_break(struct client *client, const struct error *error)
{
    client_stop(client);
    notify(MESSAGE_BROKEN, client_session(client), error);
}

static void publish(struct client *client)
{
    struct ring_end *ring = client_ring(client);

    list_remove(&ring->unpublished);
    /* If the client has gone, the supervisor notices that. */
    if (ring_queue_publish(&ring->shared.completed, journal_read(&ring->journal->completed)))
        (void)doorbell_ring(client->doorbell);
    wake(client);
}

void intake_publish(struct intake *intake)
{
    list_for_each (node, &intake->scheduler->completions.unpublished)
        publish(container_of(node, struct client, scheduled.ring.unpublished));
}

/* The client's core has the cache line. Taking it now, while the job runs, saves a stall at its
 * end. */
static void prefetch_for_write(const struct ring_result *result)
{
#ifdef __x86_64__
    /* The builtin gives a read prefetch unless the build is for particular processors. */
    __asm__ volatile("prefetchw %0" : : "m"(*result));
#else
    __builtin_prefetch(result, 1);
#endif
}

static uint8_t cost_factor_of(const struct client *client)
{
    const uint32_t priority =
        atomic_load_explicit(&client->scheduled.ring.shared.header->priority, memory_order_relaxed);

    if (priority == RING_HIGH_PRIORITY && !client->denies_high_priority)
        return COST_FACTOR_HIGH;
    return priority == RING_LOW_PRIORITY ? COST_FACTOR_LOW : COST_FACTOR_NORMAL;
}

/* `marks` are the journal's, for a job that was parked or that an earlier worker had. Any other job
 * is new, and is taken here. This returns false if a new job must stay in the ring until its model
 * has had a trial. */
static bool start_job(struct client *client, uint32_t slot, bool is_new, unsigned marks)
{
    const size_t first_line = offsetof(struct ring_job, spans[1]);
    struct scheduler *scheduler = client->intake->scheduler;
    const uint64_t now_ns = client->intake->now_ns;
    struct ring_end *ring = client_ring(client);
    const struct ring_job *shared = &ring->shared.jobs[slot];
    struct job *job = &client->jobs[slot];
    struct ring_job entry;
    struct error error;

    /* The client can still write the slot. The fences keep the compiler from reading it again in
     * place of the copy. */
    memcpy(&entry, shared, first_line);
    atomic_signal_fence(memory_order_seq_cst);
    client->reader.has_long_entries = ring_job_spans(&entry) > 1;
    if (client->reader.has_long_entries)
        memcpy(&entry.spans[1], &shared->spans[1], sizeof entry - first_line);
    atomic_signal_fence(memory_order_seq_cst);

    prefetch_for_write(&ring->shared.results[slot]);
    job->ring = ring;
    job->slot = slot;

    const enum status status = job_prepare(job, &entry, &client->resources, &error);
    if (status == STATUS_NEEDS_TRIAL && !is_new)
        (void)failure(&error, STATUS_UNAVAILABLE,
                      "the worker was replaced, and no longer knows the size of the model's "
                      "output: send the job again");
    else if (status == STATUS_NEEDS_TRIAL && !job_trial_start(&client->trial, ring, &error))
        return false;
    if (is_new)
        journal_take(ring->journal, slot);
    if (status) {
        if (status == STATUS_NO_FRAME)
            job_commit_nothing(job);
        else
            job_refuse(job, &error);
        return true;
    }
    job->cost_factor = cost_factor_of(client);
    job->started = marks & JOURNAL_STARTED;
    job->suspect = marks & JOURNAL_SUSPECT;
    job_hold(job);
    if ((job_is_client_piece(job) && records_check_client_piece(job, &error)) ||
        ((entry.deadline_ms || entry.cancelled) && expiry_check(scheduler, job, now_ns, &error)) ||
        (job_keeps_state(job) && state_attach(job, &error)) ||
        scheduler_admit(scheduler, job, now_ns, &error))
        job_commit(job, &error, 0);
    return true;
}

static bool must_wait(struct client *client, uint32_t slot)
{
    struct ring_end *ring = client_ring(client);
    const struct ring_job *shared = &ring->shared.jobs[slot];
    const struct open_pipeline *open =
        ring->frame_count ? handle_find(&client->resources.pipelines, shared->pipeline) : NULL;

    return ((ring->job_count || ring->parked_count) && (shared->flags & RING_ORDERED_FLAGS)) ||
           (open && open->frame_in_flight) || ring->plan_bytes > ITEM_PLAN_BYTES_MAX ||
           client->trial.model;
}

/* Returns false if the ring's next job must stay there. */
static bool take_next(struct client *client, uint32_t slot)
{
    struct ring_end *ring = client_ring(client);

    if (must_wait(client, slot))
        return false;
    if (!list_is_empty(&ring->videos) && videos_hold_back(ring, &client->resources, slot))
        return videos_park_next(ring, &client->resources, slot);
    return start_job(client, slot, true, 0);
}

static void prefetch_entry(struct client *client, uint32_t slot)
{
    const struct ring_job *entry = &client_ring(client)->shared.jobs[slot];

    __builtin_prefetch(entry);
    if (client->reader.has_long_entries)
        __builtin_prefetch(&entry->spans[1]);
}

/* How many jobs this one counts as. Each item of a stack may need a plan of its own too. */
static uint32_t cost_of_taking(const struct job *job)
{
    if (job->flags & RING_EXTENDED)
        return (uint32_t)max_u64(job->item_count, EXTENDED_JOB_COST);
    return job->is_direct ? 1 : PLAIN_JOB_COST;
}

/* Takes jobs until their cost reaches `most`. Returns whether it took any. */
static bool take(struct client *client, uint64_t most)
{
    struct ring_end *ring = client_ring(client);
    const struct ring_queue *queue = &ring->shared.submitted;
    const uint64_t head = journal_read(&ring->journal->taken);
    uint64_t waiting = 0;
    uint64_t taken = 0;
    struct error error;

    client->reader.blocked = false;
    for (struct journal_job job;
         ring->parked_count && videos_unpark(ring, &client->resources, &job);)
        (void)start_job(client, job.slot, false, job.marks);
    if (journal_count_waiting(ring->journal, &ring->shared, &waiting, &error)) {
        client_break(client, &error);
        return false;
    }
    /* A client with one job in flight uses the same slot again, so its entry can be fetched now. */
    if (waiting == 1)
        prefetch_entry(client, client->reader.last_slot);
    for (uint64_t fetched = 0, cost = 0; taken < waiting && cost < most; taken++) {
        const uint32_t slot = ring_queue_get(queue, head + taken);

        for (; fetched < min_u64(taken + PREFETCH_JOBS, waiting); fetched++)
            prefetch_entry(client, ring_queue_get(queue, head + fetched) & queue->mask);
        if (journal_check_slot(ring->journal, &ring->shared, slot, &error)) {
            client_break(client, &error);
            return true;
        }
        /* A job stays in the ring until those that it follows have committed. So the journal never
         * holds both, and a new worker need know nothing of order. */
        client->reader.blocked = !take_next(client, slot);
        if (client->reader.blocked)
            break;
        client->reader.last_slot = slot;
        cost += cost_of_taking(&client->jobs[slot]);
    }
    ring->is_behind = taken < waiting;
    if (ring->is_behind && !list_is_empty(&ring->videos))
        videos_read_ahead(ring, &client->resources, waiting - taken);
    return taken > 0;
}

void client_catch_up(struct client *client)
{
    if (client->reader.running)
        take(client, RING_SLOTS);
}

/* Returns false if a job has just come. */
static bool doze(struct client *client)
{
    struct ring_end *ring = client_ring(client);
    /* A blocked client is woken by the end of its jobs. */
    const bool empty = client->reader.blocked ||
                       ring_queue_arm(&ring->shared.submitted, journal_read(&ring->journal->taken));

    if (empty)
        list_remove(&client->reader.awake);
    return empty;
}

bool intake_take(struct intake *intake)
{
    bool any = false;

    list_for_each (node, &intake->awake) {
        struct client *client = container_of(node, struct client, reader.awake);

        if (take(client, TAKE_MAX)) {
            client->reader.active_ns = intake->now_ns;
            any = true;
        } else if (client->reader.running &&
                   intake->now_ns - client->reader.active_ns > DOZE_AFTER_NS) {
            doze(client);
        }
    }
    return any;
}

bool intake_doze(struct intake *intake)
{
    list_for_each (node, &intake->awake)
        if (!doze(container_of(node, struct client, reader.awake)))
            return false;
    return true;
}

void client_answer_doorbell(struct client *client)
{
    /* The supervisor may not hear that the client has gone until its last request is answered. */
    if (!doorbell_clear(client->doorbell))
        client_stop(client);
    expiry_look_for_cancellations(client->intake->scheduler, &client->scheduled,
                                  client->intake->now_ns);
    wake(client);
}

enum status client_resume(struct client *client, struct error *error)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    struct ring_end *ring = client_ring(client);
    struct journal_job unfinished[RING_SLOTS];

    if (ring->closed)
        return STATUS_OK;
    if (epoll_ctl(client->intake->epoll_fd, EPOLL_CTL_ADD, client->doorbell, &event) < 0)
        return failure_errno(error, "cannot watch a doorbell");
    client->reader.running = true;

    const uint32_t count = journal_recover(ring->journal, ring->shared.slots, unfinished);
    for (uint32_t i = 0; i < count; i++)
        if (!videos_park(ring, &client->resources, unfinished[i]))
            (void)start_job(client, unfinished[i].slot, false, unfinished[i].marks);
    publish(client);
    return STATUS_OK;
}
