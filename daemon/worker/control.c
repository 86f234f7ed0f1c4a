#include "daemon/worker/control.h"

#include "daemon/log.h"
#include "proto/shm.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGES_A_TURN 16

/* `error` is NULL for success. */
static void tell(enum message_type type, uint64_t session, const struct error *error)
{
    struct message message = {.type = type, .session = session};

    if (error) {
        message.status = error->status;
        message_set_text(&message, error->message);
    }
    /* A supervisor that has gone is noticed by reading. One that missed a reply would wait for
     * ever, so a new worker is the better outcome. */
    if (channel_send(CHANNEL_FD, &message, NULL, 0) < 0 && errno != EPIPE && errno != ECONNRESET) {
        log_line("the worker cannot answer the supervisor: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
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

static enum status map_region(struct client *client, const struct message *message,
                              struct wire_fds *fds, struct error *error)
{
    if (fds->count != 1)
        return failure(error, STATUS_LIMIT, "the worker has run out of descriptors");
    struct region *region = calloc(1, sizeof *region);
    if (!region)
        return failure_memory(error);
    if (handle_put(&client->regions, message->handle, region, error)) {
        free(region);
        return error_status(error);
    }
    *region = (struct region){.size = message->size,
                              .inode = message->inode,
                              .users = 2,
                              .handle = message->handle,
                              .client = client,
                              .reply_when_mapped = message->wants_reply,
                              .fd = wire_fds_take(fds)};
    client->region_count++;
    client->awaited += !message->wants_reply;
    pinner_submit(&client->worker->pinner, region);
    return STATUS_OK;
}

/* Returns whether there was such a region. */
static bool drop_region(struct client *client, uint64_t handle, bool reply_when_gone)
{
    struct region *region = handle_remove(&client->regions, handle);

    if (!region)
        return false;
    region->reply_when_gone = reply_when_gone;
    region_release(&client->worker->pinner, region);
    return true;
}

static void on_mapped(struct region *region)
{
    struct client *client = region->client;
    const struct error *error = region->host ? NULL : &region->error;

    region->usable = !error;
    if (error)
        drop_region(client, region->handle, false);
    else if (!region->device)
        counter_add(&client->worker->counters->regions_unpinned_bytes, region->size);

    if (region->reply_when_mapped)
        tell(MESSAGE_REPLY, client->session, error);
    else if (error)
        control_report_broken(client, error);
    else
        count_arrival(client);
    region_release(&client->worker->pinner, region);
}

static void on_unmapped(struct region *region)
{
    struct client *client = region->client;

    if (region->host && !region->device)
        counter_add(&client->worker->counters->regions_unpinned_bytes, -region->size);
    if (region->reply_when_gone)
        tell(MESSAGE_REPLY, client->session, NULL);
    client->region_count--;
    free(region);
}

void control_collect_regions(struct worker *worker)
{
    for (struct region *region; (region = pinner_collect(&worker->pinner));) {
        if (region->users)
            on_mapped(region);
        else
            on_unmapped(region);
    }
}

static enum status open_pipeline(struct client *client, const struct message *message,
                                 struct error *error)
{
    struct open_pipeline *open = NULL;

    if (open_pipeline_create(message->text, &open, error))
        return error_status(error);
    if (handle_put(&client->pipelines, message->handle, open, error)) {
        open_pipeline_release(open);
        return error_status(error);
    }
    return STATUS_OK;
}

static void drop_pipeline(struct client *client, uint64_t handle)
{
    struct open_pipeline *open = handle_remove(&client->pipelines, handle);

    if (open)
        open_pipeline_release(open);
}

static void detach(struct client *client)
{
    client_stop(client);
    for (uint32_t i = 0; i < client->regions.capacity; i++)
        drop_region(client, client->regions.entries[i].handle, false);
    for (uint32_t i = 0; i < client->pipelines.capacity; i++)
        drop_pipeline(client, client->pipelines.entries[i].handle);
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

/* Sets `later` if the reply has to wait. */
static enum status obey(struct client *client, const struct message *message, struct wire_fds *fds,
                        bool *later, struct error *error)
{
    switch (message->type) {
    case MESSAGE_RESUME:
        count_arrival(client);
        break;
    case MESSAGE_MAP:
        *later = true;
        return map_region(client, message, fds, error);
    case MESSAGE_OPEN:
        return open_pipeline(client, message, error);
    case MESSAGE_UNMAP:
        client_take_all(client);
        *later = drop_region(client, message->handle, true);
        break;
    case MESSAGE_CLOSE:
        client_take_all(client);
        drop_pipeline(client, message->handle);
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
        status = client_create(worker, message->session, (uint32_t)message->size, fds, &error);
    else if (client)
        status = obey(client, message, fds, &later, &error);
    else if (message->type == MESSAGE_MAP || message->type == MESSAGE_OPEN)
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
