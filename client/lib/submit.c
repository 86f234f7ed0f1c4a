/* The public calls for asynchronous jobs: submit, reap, poll, cancel and set the priority. */
#include "client/lib/errors.h"
#include "client/lib/extension.h"
#include "client/lib/job.h"
#include "client/lib/launch.h"
#include "client/lib/regions.h"
#include "client/lib/wait.h"
#include "proto/util/clock.h"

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

static enum status encode_in_regions(cubatch *gpu, const struct cubatch_job *job,
                                     struct ring_job *entry, struct error *error)
{
    if (job_encode(gpu, job->pipeline, job, entry, error))
        return error_status(error);
    for (unsigned i = 0; i < ring_job_spans(entry); i++)
        if (span_is_outside(&entry->spans[i]))
            return refuse_outside(span_is_output(entry, i) ? "the job's output" : "the job's input",
                                  error);
    return STATUS_OK;
}

static enum status wait_for_slot(cubatch *gpu, uint64_t deadline_ns, struct error *error)
{
    struct waiter waiter;

    waiter_init(&waiter, WANT_SUBMITTED_SLOT);
    connection_publish(gpu);
    while (!gpu->ended && queue_is_full(&gpu->queue, JOB_SUBMITTED) && !has_passed(deadline_ns))
        wait_once(gpu, &waiter, deadline_ns);
    if (queue_is_full(&gpu->queue, JOB_SUBMITTED))
        wait_check(gpu);
    wait_leave(gpu);
    if (!gpu->ended && queue_is_full(&gpu->queue, JOB_SUBMITTED))
        return failure(error, STATUS_FULL, "%u jobs are unreaped: reap some, then submit again",
                       SLOTS_OF_A_KIND);
    return STATUS_OK;
}

/* This releases the lock, so other threads may take the room and the free slot meanwhile. */
static enum status grow_block_pool(cubatch *gpu, uint64_t block_bytes, uint64_t deadline_ns,
                                   struct error *error)
{
    struct region region = {.size = block_pool_region_bytes(block_bytes), .is_internal = true};

    connection_publish(gpu);
    pthread_mutex_unlock(&gpu->lock);
    enum status status = region_create(gpu, &region, error);
    pthread_mutex_lock(&gpu->lock);
    if (status)
        return status;
    block_pool_add_region(&gpu->queue.blocks, &region);
    if (queue_is_full(&gpu->queue, JOB_SUBMITTED))
        status = wait_for_slot(gpu, deadline_ns, error);
    return !status && gpu->ended ? error_disconnected(error) : status;
}

/* Writes the extension to a block from the pool, unless it is empty. */
static enum status place_in_block(cubatch *gpu, struct encoded_extension *encoded,
                                  struct ring_job *entry, uint64_t deadline_ns,
                                  struct block **block, struct error *error)
{
    const uint64_t bytes = extension_bytes(encoded);

    for (unsigned i = 0; i < encoded->contents.output_count; i++)
        if (span_is_outside(&encoded->contents.outputs[i]))
            return refuse_outside("one of the job's outputs", error);
    if (bytes == 0)
        return STATUS_OK;
    while (!block_pool_has_room(&gpu->queue.blocks, bytes))
        if (grow_block_pool(gpu, bytes, deadline_ns, error))
            return error_status(error);
    *block = block_pool_take(&gpu->queue.blocks, bytes);
    if (!*block)
        return failure_memory(error);
    extension_place(encoded, (*block)->memory, entry);
    return STATUS_OK;
}

/* This is not inlined, so that plain jobs do not pay for its stack frame. */
__attribute__((noinline)) static enum status
submit_extension(cubatch *gpu, const struct cubatch_job *job, struct ring_job *entry,
                 uint64_t deadline_ns, struct block **block, struct error *error)
{
    struct encoded_extension encoded;
    enum status status = extension_encode(gpu, job->pipeline, job, &encoded, error);

    if (!status)
        status = place_in_block(gpu, &encoded, entry, deadline_ns, block, error);
    if (*block) {
        (*block)->layouts = job->extension->layouts;
        (*block)->layout_count = encoded.wanted_layouts;
    }
    extension_clear(&encoded);
    return status;
}

static enum status submit_one(cubatch *gpu, const struct cubatch_job *job, uint64_t deadline_ns,
                              struct error *error)
{
    struct block *block = NULL;
    struct ring_job entry;

    if (encode_in_regions(gpu, job, &entry, error) ||
        (job->extension && submit_extension(gpu, job, &entry, deadline_ns, &block, error)) ||
        (job->launch && submit_launch(gpu, job->launch, &entry, error)))
        return error_status(error);
    queue_push(&gpu->queue, &entry,
               (struct slot){.tag = job->tag,
                             .block = block,
                             .gives_record = job_gives_record(job->pipeline, &entry)});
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
            if (queue_is_full(&gpu->queue, JOB_SUBMITTED))
                status = wait_for_slot(gpu, deadline_ns, error);
            if (!status)
                status = gpu->ended ? error_disconnected(error)
                                    : submit_one(gpu, &jobs[done], deadline_ns, error);
            done += !status;
        }
        if (done)
            connection_publish(gpu);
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
    connection_drain(gpu);
    if (poll_fd_is_open(&gpu->poll) || (timeout_ms == 0 && !queue_has_result(&gpu->queue)))
        wait_check(gpu);
    while (!queue_has_result(&gpu->queue) && !gpu->ended && !has_passed(deadline_ns))
        wait_once(gpu, &waiter, deadline_ns);

    const size_t taken = queue_reap(&gpu->queue, results, capacity);
    if (taken)
        waiters_wake_wanting(&gpu->waiters, WANT_SUBMITTED_SLOT);

    enum status status = taken == 0 && gpu->ended ? error_disconnected(error) : STATUS_OK;
    wait_leave(gpu);
    pthread_mutex_unlock(&gpu->lock);
    *count = taken;
    return status;
}

int cubatch_poll_fd(cubatch *gpu, int *fd)
{
    struct error *error = last_error();

    if (connection_check(gpu, fd, error))
        return error_status(error);
    pthread_mutex_lock(&gpu->lock);
    enum status status = poll_fd_is_open(&gpu->poll)
                             ? STATUS_OK
                             : poll_fd_open(&gpu->poll, gpu->queue.doorbell, error);
    wait_leave(gpu);
    *fd = gpu->poll.epoll_fd;
    pthread_mutex_unlock(&gpu->lock);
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
    if (priority == CUBATCH_HIGH_PRIORITY && gpu->denies_high_priority)
        return failure(error, STATUS_DENIED, HIGH_PRIORITY_DENIED_TEXT);
    atomic_store(&gpu->queue.ring.header->priority, (uint32_t)priority);
    return STATUS_OK;
}

/* A NULL `tag` cancels every submitted job. */
static enum status cancel(cubatch *gpu, const uint64_t *tag)
{
    struct error *error = last_error();

    if (connection_check(gpu, true, error))
        return error_status(error);
    pthread_mutex_lock(&gpu->lock);
    if (!queue_cancel(&gpu->queue, tag))
        connection_end(gpu);

    const enum status status = gpu->ended ? error_disconnected(error) : STATUS_OK;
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
