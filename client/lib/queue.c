/* The client's end of the ring: slots, submit and reap. */
#include "client/lib/connection.h"

#include "proto/util/clock.h"

#include <string.h>
#include <sys/socket.h>

void queue_push(cubatch *gpu, const struct ring_job *entry, struct slot slot)
{
    const uint32_t index = queue_next_slot(gpu);
    struct ring_job *shared = &gpu->ring.jobs[index];

    gpu->free_count--;
    gpu->held[slot.call ? JOB_BLOCKING : JOB_SUBMITTED]++;
    slot.in_flight = true;
    gpu->slots[index] = slot;
    /* Only the spans in use, so that a small job touches one cache line. */
    memcpy(shared, entry, offsetof(struct ring_job, spans));
    for (unsigned i = 0; i < ring_job_spans(entry); i++)
        shared->spans[i] = entry->spans[i];
    ring_queue_put(&gpu->ring.submitted, gpu->submitted++, index);
}

void queue_publish(cubatch *gpu)
{
    if (ring_queue_publish(&gpu->ring.submitted, gpu->submitted) && !doorbell_ring(gpu->doorbell))
        queue_mark_dead(gpu);
}

/* Copies out a slot's result, and frees the slot. */
static void take_result(cubatch *gpu, uint32_t index, struct cubatch_result *result)
{
    const struct slot *slot = &gpu->slots[index];
    struct error error;

    if (slot->lost) {
        (void)connection_lost(&error);
        result_fail(result, slot->tag, &error);
    } else {
        result_decode(result, &gpu->ring, index, slot->tag);
    }
    gpu->held[slot->call ? JOB_BLOCKING : JOB_SUBMITTED]--;
    gpu->free_slots[gpu->free_count++] = index;
}

static void finish(cubatch *gpu, uint32_t index)
{
    struct slot *slot = &gpu->slots[index];

    slot->in_flight = false;
    if (!slot->call) {
        gpu->ready[gpu->ready_tail++ % SLOTS_OF_A_KIND] = index;
        __builtin_prefetch(&gpu->ring.results[index]);
        return;
    }
    take_result(gpu, index, slot->result);
    if (--slot->call->unfinished == 0)
        wait_wake(gpu, slot->call);
}

/* Returns false if the daemon has named a slot that it was not given. */
static bool take_completions(cubatch *gpu)
{
    const uint64_t tail = ring_queue_tail(&gpu->ring.completed);
    const uint64_t ready_tail = gpu->ready_tail;
    const bool was_full = gpu->held[JOB_BLOCKING] == SLOTS_OF_A_KIND;

    for (; gpu->completed != tail; gpu->completed++) {
        uint32_t index = ring_queue_get(&gpu->ring.completed, gpu->completed);

        if (index >= RING_SLOTS || !gpu->slots[index].in_flight)
            return false;
        finish(gpu, index);
    }
    if (gpu->ready_tail != ready_tail)
        wait_wake_all(gpu, WANT_RESULT);
    if (was_full && gpu->held[JOB_BLOCKING] < SLOTS_OF_A_KIND)
        wait_wake_all(gpu, WANT_BLOCKING_SLOT);
    return true;
}

void queue_drain(cubatch *gpu)
{
    if (!gpu->dead && !take_completions(gpu))
        queue_mark_dead(gpu);
}

void queue_mark_dead(cubatch *gpu)
{
    if (gpu->dead)
        return;
    gpu->dead = true;
    /* Frees a thread that waits for a reply, and a daemon that lives. Fails if it has gone. */
    (void)shutdown(gpu->socket, SHUT_RDWR);
    if (gpu->ring.header)
        (void)take_completions(gpu);
    for (uint32_t index = 0; index < RING_SLOTS; index++) {
        if (gpu->slots[index].in_flight) {
            gpu->slots[index].lost = true;
            finish(gpu, index);
        }
    }
    list_for_each (node, &gpu->waiters)
        wait_wake(gpu, container_of(node, struct waiter, link));
    wait_leave(gpu);
}

static uint64_t deadline_after(int timeout_ms)
{
    if (timeout_ms <= 0)
        return timeout_ms ? NEVER_NS : 0;
    return clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
}

static bool has_passed(uint64_t deadline_ns)
{
    return deadline_ns != NEVER_NS && clock_now_ns() >= deadline_ns;
}

static enum status refuse_outside(const char *what, struct error *error)
{
    return failure(error, STATUS_BAD_RANGE,
                   "%s is in none of this connection's regions: get memory from "
                   "cubatch_region_alloc, or use cubatch_run",
                   what);
}

static enum status submit_launch(cubatch *gpu, const struct cubatch_launch *launch,
                                 struct ring_job *entry, struct error *error)
{
    struct launch_plan plan;

    if (launch_check(gpu, launch, &plan, error))
        return error_status(error);
    if (plan.outside)
        return refuse_outside("an argument's memory", error);
    launch_write(gpu, launch, &plan, entry);
    return STATUS_OK;
}

static enum status submit_one(cubatch *gpu, const struct cubatch_job *job, struct error *error)
{
    struct ring_job entry;

    if (job_encode(gpu, job->pipeline, job, &entry, error) ||
        (job->launch && submit_launch(gpu, job->launch, &entry, error)))
        return error_status(error);
    for (unsigned i = 0; i < ring_job_spans(&entry); i++)
        if (span_is_outside(&entry.spans[i]))
            return refuse_outside(
                span_is_output(&entry, i) ? "the job's output" : "the job's input", error);
    queue_push(gpu, &entry, (struct slot){.tag = job->tag});
    return STATUS_OK;
}

static enum status wait_for_slot(cubatch *gpu, uint64_t deadline_ns, struct error *error)
{
    struct waiter waiter;

    waiter_init(&waiter, WANT_SUBMITTED_SLOT);
    queue_publish(gpu);
    while (!gpu->dead && gpu->held[JOB_SUBMITTED] == SLOTS_OF_A_KIND && !has_passed(deadline_ns))
        wait_once(gpu, &waiter, deadline_ns);
    if (gpu->held[JOB_SUBMITTED] == SLOTS_OF_A_KIND)
        wait_check(gpu);
    wait_leave(gpu);
    if (!gpu->dead && gpu->held[JOB_SUBMITTED] == SLOTS_OF_A_KIND)
        return failure(error, STATUS_FULL, "%u jobs are unreaped: reap some, then submit again",
                       SLOTS_OF_A_KIND);
    return STATUS_OK;
}

int cubatch_submit(cubatch *gpu, const struct cubatch_job *jobs, size_t count, size_t *submitted,
                   int timeout_ms)
{
    const uint64_t deadline_ns = deadline_after(timeout_ms);
    struct error *error = last_error();
    enum status status = connection_check(gpu, jobs || count == 0, error);
    size_t done = 0;

    if (!status) {
        pthread_mutex_lock(&gpu->lock);
        while (done < count && !status) {
            if (gpu->held[JOB_SUBMITTED] == SLOTS_OF_A_KIND)
                status = wait_for_slot(gpu, deadline_ns, error);
            if (!status)
                status = gpu->dead ? connection_lost(error) : submit_one(gpu, &jobs[done], error);
            done += !status;
        }
        if (done)
            queue_publish(gpu);
        pthread_mutex_unlock(&gpu->lock);
    }
    if (submitted)
        *submitted = done;
    return status;
}

int cubatch_reap(cubatch *gpu, struct cubatch_result *results, size_t capacity, size_t *count,
                 int timeout_ms)
{
    const uint64_t deadline_ns = deadline_after(timeout_ms);
    struct error *error = last_error();
    struct waiter waiter;

    if (count)
        *count = 0;
    if (connection_check(gpu, results && count, error))
        return error_status(error);
    if (capacity == 0)
        return failure(error, STATUS_BAD_REQUEST, "there is room for no result");
    waiter_init(&waiter, WANT_RESULT);

    pthread_mutex_lock(&gpu->lock);
    queue_drain(gpu);
    if (gpu->poll_fd >= 0 || (timeout_ms == 0 && gpu->ready_head == gpu->ready_tail))
        wait_check(gpu);
    while (gpu->ready_head == gpu->ready_tail && !gpu->dead && !has_passed(deadline_ns))
        wait_once(gpu, &waiter, deadline_ns);

    size_t taken = 0;
    for (; taken < capacity && gpu->ready_head != gpu->ready_tail; taken++)
        take_result(gpu, gpu->ready[gpu->ready_head++ % SLOTS_OF_A_KIND], &results[taken]);
    if (taken)
        wait_wake_all(gpu, WANT_SUBMITTED_SLOT);

    enum status status = taken == 0 && gpu->dead ? connection_lost(error) : STATUS_OK;
    wait_leave(gpu);
    pthread_mutex_unlock(&gpu->lock);
    *count = taken;
    return status;
}

int cubatch_set_priority(cubatch *gpu, int priority)
{
    struct error *error = last_error();

    static_assert(CUBATCH_LOW_PRIORITY == RING_LOW_PRIORITY &&
                      CUBATCH_HIGH_PRIORITY == RING_HIGH_PRIORITY,
                  "priorities");
    if (connection_check(gpu, true, error))
        return error_status(error);
    if (priority < 0 || priority > CUBATCH_HIGH_PRIORITY)
        return failure(error, STATUS_BAD_REQUEST, "%d is not a cubatch_priority", priority);
    atomic_store(&gpu->ring.header->priority, (uint32_t)priority);
    return STATUS_OK;
}

/* A NULL `tag` stands for all. */
static enum status cancel(cubatch *gpu, const uint64_t *tag)
{
    struct error *error = last_error();

    if (connection_check(gpu, true, error))
        return error_status(error);
    pthread_mutex_lock(&gpu->lock);
    for (uint32_t index = 0; index < RING_SLOTS; index++) {
        const struct slot *slot = &gpu->slots[index];

        if (slot->in_flight && !slot->call && (!tag || slot->tag == *tag))
            gpu->ring.jobs[index].cancelled = 1;
    }
    atomic_fetch_add(&gpu->ring.header->cancellations, 1);
    if (!doorbell_ring(gpu->doorbell))
        queue_mark_dead(gpu);

    const enum status status = gpu->dead ? connection_lost(error) : STATUS_OK;
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

int cubatch_cancel(cubatch *gpu, uint64_t tag)
{
    return cancel(gpu, &tag);
}

int cubatch_cancel_all(cubatch *gpu)
{
    return cancel(gpu, NULL);
}
