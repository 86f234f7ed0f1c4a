#include "daemon/worker/intake/control.h"

#include "daemon/log.h"
#include "daemon/worker/intake/resources.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGES_A_TURN 16

/* `error` is NULL for success. */
static void send_message(struct message *message, const struct error *error)
{
    if (error) {
        message->status = error->status;
        message_set_text(message, error->message);
    }
    /* A supervisor that has gone is noticed by reading. One that missed a reply would wait for
     * ever, so a new worker is the better outcome. */
    if (channel_send(CHANNEL_FD, message, NULL, 0) < 0 && errno != EPIPE && errno != ECONNRESET) {
        log_line("the worker cannot answer the supervisor: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
}

static void tell(enum message_type type, uint64_t session, const struct error *error)
{
    send_message(&(struct message){.type = type, .session = session}, error);
}

void control_report_broken(struct client *client, const struct error *error)
{
    client_stop(client);
    tell(MESSAGE_BROKEN, client->session, error);
}

static void count_arrival(struct client *client)
{
    struct error error;

    if (--client->awaited == 0 && client_resume(client, &error))
        control_report_broken(client, &error);
}

static void on_mapped(struct region *region)
{
    struct client *client = region->client;
    const struct error *error = region->error.status ? &region->error : NULL;

    region->usable = !error;
    if (error && !region->is_slab)
        resources_remove(client, region->handle, false);
    if (region->host && !region->device)
        counter_add(&client->worker->counters->regions_unpinned_bytes, region->size);

    if (region->reply_when_mapped)
        tell(MESSAGE_REPLY, client->session, error);
    else if (error)
        control_report_broken(client, error);
    else
        count_arrival(client);
}

static void on_dropped(struct region *region)
{
    struct client *client = region->client;

    memory_slab_dropped(&client->worker->scheduler.memory, region);
    if (region->host && !region->device)
        counter_add(&client->worker->counters->regions_unpinned_bytes, -region->size);
    if (region->reply_when_gone)
        tell(MESSAGE_REPLY, client->session, NULL);
    client->region_count--;
    free(region);
}

static void collect_region(struct worker *worker, struct region *region)
{
    if (region->action == REGION_DROP) {
        on_dropped(region);
        return;
    }
    if (region->error.status)
        worker_check_device(worker);
    if (region->is_slab)
        memory_slab_moved(&worker->scheduler.memory, region, worker->now_ns);
    if (region->action == REGION_MAP)
        on_mapped(region);
    region_release(&worker->blocking, region);
}

static void collect_program(struct worker *worker, struct program *program)
{
    if (!program_collect(program))
        return;
    /* Where kernels cannot run they still load, so that they and their arguments can be checked. */
    const bool failed = program->error.status && program->error.status != STATUS_UNSUPPORTED;

    if (failed)
        worker_check_device(worker);
    list_for_each (node, &program->waiting) {
        struct kernel_wait *wait = container_of(node, struct kernel_wait, link);

        wait->client->region_count--;
        if (failed && wait->wants_reply)
            resources_remove(wait->client, wait->handle, false);
        if (wait->wants_reply)
            tell(MESSAGE_REPLY, wait->client->session, failed ? &program->error : NULL);
        else
            count_arrival(wait->client);
        free(wait);
    }
    program_release(program);
}

void control_collect_tasks(struct worker *worker)
{
    for (struct task *task; (task = blocking_thread_collect(&worker->blocking));) {
        if (task->run == region_do_task)
            collect_region(worker, container_of(task, struct region, task));
        else
            collect_program(worker, container_of(task, struct program, task));
    }
}

/* A job that is run again finds its handles afresh, so each stays until its jobs have committed. */
static bool removal_must_wait(struct client *client)
{
    const struct journal *journal = client->journal;

    if (!client->running ||
        (client->blocked && journal_read(&journal->taken) < client->removal_position))
        return true;
    for (; client->job_count && client->removal_slot < client->ring.slots; client->removal_slot++) {
        const uint32_t slot = client->removal_slot;

        if (journal_is_taken(journal, slot) &&
            journal_position(journal, slot) < client->removal_position &&
            resources_is_used(&client->resources, client->removal_handle, &client->jobs[slot]))
            return true;
    }
    return false;
}

void control_finish_removal(struct client *client)
{
    client_take_all(client);
    if (!client->stopped && removal_must_wait(client))
        return;
    list_remove(&client->removing);
    if (!resources_remove(client, client->removal_handle, true))
        tell(MESSAGE_REPLY, client->session, NULL);
}

static enum status answer_capacity(struct client *client, const struct message *message,
                                   struct error *error)
{
    struct open_pipeline *pipeline = handle_find(&client->resources.pipelines, message->handle);
    struct scheduler *scheduler = &client->worker->scheduler;
    struct message reply = {.type = MESSAGE_REPLY, .session = client->session};
    struct job job;

    memory_refresh(&scheduler->memory, client->worker->now_ns, true);
    if (pipeline) {
        if (job_dry_run(&job, pipeline, &message->item, error))
            return error_status(error);
        reply.capacity = scheduler_capacity(scheduler, client->account, &job);
    }
    send_message(&reply, NULL);
    return STATUS_OK;
}

static void detach(struct client *client)
{
    client_stop(client);
    resources_remove_all(client);
    list_append(&client->worker->detaching, &client->detaching);
}

void control_finish_detach(struct client *client)
{
    uint64_t session = client->session;

    if (client->job_count || client->region_count)
        return;
    client_destroy(client);
    tell(MESSAGE_REPLY, session, NULL);
}

/* Sets `later` if the reply to a success is seen to elsewhere. */
static enum status obey(struct client *client, const struct message *message, struct wire_fds *fds,
                        bool *later, struct error *error)
{
    switch (message->type) {
    case MESSAGE_RESUME:
        count_arrival(client);
        break;
    case MESSAGE_MAP:
        *later = true;
        return resources_map(client, message, fds, error);
    case MESSAGE_LOAD:
        return resources_load(client, message, fds, later, error);
    case MESSAGE_OPEN:
        return resources_open(client, message, fds, error);
    case MESSAGE_ALLOCATE:
        return resources_allocate(client, message, fds, error);
    case MESSAGE_MEASURE:
        *later = true;
        return answer_capacity(client, message, error);
    case MESSAGE_UNMAP:
    case MESSAGE_UNLOAD:
    case MESSAGE_CLOSE:
    case MESSAGE_FREE:
        *later = true;
        client->removal_handle = message->handle;
        client->removal_slot = 0;
        client->removal_position = ring_queue_tail(&client->ring.submitted);
        list_append(&client->worker->removing, &client->removing);
        break;
    default:
        assert(message->type == MESSAGE_DETACH);
        *later = true;
        detach(client);
    }
    return STATUS_OK;
}

static void handle_message(struct worker *worker, const struct message *message,
                           struct wire_fds *fds)
{
    struct client *client = handle_find(&worker->clients, message->session);
    enum status status = STATUS_OK;
    struct error error;
    bool later = false;

    if (message->type == MESSAGE_ATTACH)
        status = client_create(worker, message->session, message->attach.uid, message->attach.slots,
                               fds, &error);
    else if (client)
        status = obey(client, message, fds, &later, &error);
    else if (message->type != MESSAGE_DETACH && message->type != MESSAGE_RESUME)
        status = failure(&error, STATUS_DISCONNECTED, "the worker could not attach the ring");

    if (message->wants_reply && (status || !later))
        tell(MESSAGE_REPLY, message->session, status ? &error : NULL);
    else if (status && client)
        control_report_broken(client, &error);
    else if (status)
        tell(MESSAGE_BROKEN, message->session, &error);
}

static void stop(struct worker *worker)
{
    worker->stopping = true;
    if (epoll_ctl(worker->epoll_fd, EPOLL_CTL_DEL, CHANNEL_FD, NULL) < 0)
        log_line("the worker cannot stop watching its channel: %s", strerror(errno));
    for (uint32_t i = 0; i < worker->clients.capacity; i++)
        if (worker->clients.entries[i].object)
            detach(worker->clients.entries[i].object);
}

void control_read(struct worker *worker)
{
    for (int i = 0; i < MESSAGES_A_TURN && !worker->stopping; i++) {
        struct message message;
        struct wire_fds fds;
        ssize_t received = channel_receive(CHANNEL_FD, &message, &fds, MSG_DONTWAIT);

        if (received < 0 && errno == EAGAIN)
            return;
        if (received <= 0)
            stop(worker);
        else
            handle_message(worker, &message, &fds);
        wire_fds_close(&fds);
    }
}
