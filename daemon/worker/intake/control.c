#include "daemon/worker/intake/control.h"

#include "daemon/log.h"
#include "daemon/worker/intake/loans.h"
#include "daemon/worker/intake/models.h"
#include "daemon/worker/intake/notify.h"
#include "daemon/worker/intake/resources.h"
#include "daemon/worker/intake/tasks.h"
#include "daemon/worker/intake/variables.h"
#include "daemon/worker/intake/videos.h"
#include "daemon/worker/run/placement.h"
#include "daemon/worker/schedule/fill.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#define MESSAGES_A_TURN 16

/* A job that is run again finds its handles afresh, so each stays until its jobs have committed. */
static bool removal_must_wait(struct client *client)
{
    const struct ring_end *ring = client_ring(client);
    struct removal *removal = &client->removal;

    if (!client->reader.running || videos_need(ring, &client->resources, removal->handle) ||
        (ring->is_behind && journal_read(&ring->journal->taken) < removal->position))
        return true;
    for (; ring->job_count && removal->slot < ring->shared.slots; removal->slot++)
        if (journal_is_taken(ring->journal, removal->slot) &&
            journal_position(ring->journal, removal->slot) < removal->position &&
            !videos_have_parked(ring, removal->slot) &&
            resources_job_needs(&client->resources, removal->handle, &client->jobs[removal->slot]))
            return true;
    return false;
}

void control_finish_removals(struct intake *intake)
{
    list_for_each (node, &intake->removing) {
        struct client *client = container_of(node, struct client, removal.link);

        client_catch_up(client);
        if (!client_ring(client)->closed && removal_must_wait(client))
            continue;
        list_remove(node);
        if (!resources_remove(client, client->removal.handle, true))
            notify(MESSAGE_REPLY, client_session(client), NULL);
    }
}

static void begin_removal(struct client *client, uint64_t handle)
{
    client->removal.handle = handle;
    client->removal.slot = 0;
    client->removal.position = ring_queue_tail(&client_ring(client)->shared.submitted);
    list_append(&client->intake->removing, &client->removal.link);
}

static enum status answer_measure(struct client *client, const struct message *message,
                                  struct error *error)
{
    struct open_pipeline *open = handle_find(&client->resources.pipelines, message->handle);
    struct scheduler *scheduler = client->intake->scheduler;
    struct message reply = {.type = MESSAGE_REPLY, .session = client_session(client)};
    struct memory_ref refs[JOB_REFS_MAX];
    struct plan *plan = NULL;
    struct job job;

    memory_refresh(&scheduler->memory, client->intake->now_ns, true);
    if (open) {
        if (plan_cache_get(&open->plans, &open->pipeline, &message->item, message->text, &plan,
                           error))
            return error->status == STATUS_NEEDS_TRIAL
                       ? failure(error, STATUS_UNAVAILABLE, TRIAL_LOST_TEXT)
                       : error_status(error);
        placement_dry_run(&job, refs, open, plan, message->item.size);
        reply.capacity = fill_capacity(scheduler, client_ring(client)->owner.account, &job);
    }
    notify_send(&reply, NULL);
    return STATUS_OK;
}

static void detach(struct client *client)
{
    client_stop(client);
    resources_remove_all(client);
    list_append(&client->intake->detaching, &client->detaching);
}

void control_finish_detaches(struct intake *intake)
{
    list_for_each (node, &intake->detaching) {
        struct client *client = container_of(node, struct client, detaching);
        const struct ring_end *ring = client_ring(client);
        const uint64_t session = client_session(client);

        if (ring->job_count || ring->owner.region_count || client->kernels_loading)
            continue;
        client_destroy(client);
        notify(MESSAGE_REPLY, session, NULL);
    }
}

/* Sets `later` if the reply to a success is sent from somewhere else. */
static enum status obey(struct client *client, const struct message *message, struct wire_fds *fds,
                        bool *later, struct error *error)
{
    switch (message->type) {
    case MESSAGE_RESUME:
        tasks_count_arrival(client);
        break;
    case MESSAGE_MAP:
        *later = true;
        return resources_map(client, message, fds, error);
    case MESSAGE_LOAD:
        return resources_load(client, message, fds, later, error);
    case MESSAGE_SET:
    case MESSAGE_GET:
        *later = true;
        return variables_begin(client, message, fds, error);
    case MESSAGE_OPEN:
        return resources_open(client, message, fds, error);
    case MESSAGE_ALLOCATE:
        return resources_allocate(client, message, fds, error);
    case MESSAGE_LEND:
        *later = true;
        return loans_begin(client, message->handle, error);
    case MESSAGE_MEASURE:
        *later = true;
        return answer_measure(client, message, error);
    case MESSAGE_UNMAP:
    case MESSAGE_UNLOAD:
    case MESSAGE_CLOSE:
    case MESSAGE_FREE:
        *later = true;
        begin_removal(client, message->handle);
        break;
    default:
        assert(message->type == MESSAGE_DETACH);
        *later = true;
        detach(client);
    }
    return STATUS_OK;
}

static void handle_message(struct intake *intake, const struct message *message,
                           struct wire_fds *fds)
{
    struct client *client = handle_find(&intake->clients, message->session);
    enum status status = STATUS_OK;
    struct error error;
    bool later = false;

    if (message->type == MESSAGE_ALL_SENT)
        intake->scheduler->memory.is_adopting = false;
    else if (message->type == MESSAGE_ATTACH)
        status = client_create(intake, message->session, &message->attach, fds, &error);
    else if (client)
        status = obey(client, message, fds, &later, &error);
    else if (message->type != MESSAGE_DETACH && message->type != MESSAGE_RESUME)
        status = failure(&error, STATUS_DISCONNECTED, "the worker could not attach the ring");

    if (message->wants_reply && (status || !later))
        notify(MESSAGE_REPLY, message->session, status ? &error : NULL);
    else if (status && client)
        client_break(client, &error);
    else if (status)
        notify(MESSAGE_BROKEN, message->session, &error);
}

static void stop(struct intake *intake)
{
    intake->stopping = true;
    if (epoll_ctl(intake->epoll_fd, EPOLL_CTL_DEL, CHANNEL_FD, NULL) < 0)
        log_line("the worker cannot stop watching its channel: %s", strerror(errno));
    for (uint32_t i = 0; i < intake->clients.capacity; i++)
        if (intake->clients.entries[i].object)
            detach(intake->clients.entries[i].object);
    models_drop_all(intake);
}

void control_read(struct intake *intake)
{
    for (int i = 0; i < MESSAGES_A_TURN && !intake->stopping; i++) {
        struct message message;
        struct wire_fds fds;
        const ssize_t received = channel_receive(CHANNEL_FD, &message, &fds, MSG_DONTWAIT);

        if (received < 0 && errno == EAGAIN)
            return;
        if (received <= 0)
            stop(intake);
        else if (!models_obey(intake, &message, &fds))
            handle_message(intake, &message, &fds);
        wire_fds_close(&fds);
    }
}
