#include "daemon/supervisor/recovery/worker_link.h"

#include "daemon/supervisor/session/session.h"
#include "proto/util/shm.h"

#include <string.h>

static struct supervisor *supervisor_of(struct worker_link *link)
{
    return container_of(link, struct supervisor, link);
}

static void on_channel(uv_poll_t *poll, int result, int events);

static void flush(struct worker_link *link)
{
    struct supervisor *supervisor = supervisor_of(link);
    int events = UV_READABLE;

    if (link->channel < 0 || link->ended)
        return;
    while (link->open && !list_is_empty(&link->senders) && !supervisor->stopping) {
        struct session *session = container_of(link->senders.next, struct session, sending);
        struct message message;
        struct wire_fds fds;

        if (!session_next_message(session, &message, &fds)) {
            list_remove(&session->sending);
        } else if (channel_send(link->channel, &message, &fds, MSG_DONTWAIT) >= 0) {
            session_message_sent(session);
        } else {
            /* If the worker has died, its replacement is sent everything. */
            if (errno == EAGAIN)
                events |= UV_WRITABLE;
            else if (errno != EPIPE && errno != ECONNRESET)
                worker_manager_kill(&supervisor->manager, strerror(errno));
            break;
        }
    }
    if (uv_poll_start(&link->poll, events, on_channel) < 0)
        worker_manager_kill(&supervisor->manager, "cannot watch its channel");
}

void worker_link_send(struct worker_link *link, struct session *session)
{
    list_append(&link->senders, &session->sending);
    flush(link);
}

/* Returns false at the end of the channel. */
static bool read_messages(struct worker_link *link)
{
    struct supervisor *supervisor = supervisor_of(link);

    for (;;) {
        struct message message;
        struct wire_fds fds;
        struct error error;
        ssize_t received = channel_receive(link->channel, &message, &fds, MSG_DONTWAIT);

        wire_fds_close(&fds);
        /* A reset says that the worker left messages unread; its own are still to come. */
        if (received < 0 && errno == ECONNRESET)
            continue;
        if (received <= 0)
            return received < 0 && errno == EAGAIN;

        struct session *session = handle_find(&supervisor->sessions, message.session);
        error_format(&error, message.status, 0, "%s", message.text);
        if (message.type == MESSAGE_READY) {
            link->open = !message.status;
            worker_manager_on_ready(&supervisor->manager, &message);
        } else if (session && message.type == MESSAGE_REPLY) {
            session_on_reply(session, &message.capacity, message.status ? &error : NULL);
        } else if (session && message.type == MESSAGE_BROKEN) {
            session_on_broken(session, &error);
        }
    }
}

static void on_channel(uv_poll_t *poll, int result, int events)
{
    struct worker_link *link = container_of(poll, struct worker_link, poll);

    (void)events;
    link->ended = !read_messages(link) || result < 0;
    if (!link->ended)
        flush(link);
    else if (uv_poll_stop(poll) < 0)
        worker_manager_kill(&supervisor_of(link)->manager, "cannot stop watching its channel");
}

static void close_channel(struct worker_link *link)
{
    uv_close((uv_handle_t *)&link->poll, NULL);
    fd_close(&link->channel);
    slab_moves_close(&link->slab_moves);
    link->open = false;
}

enum status worker_link_begin(struct worker_link *link, uv_loop_t *loop, int channel,
                              const struct message *start, struct wire_fds fds, struct error *error)
{
    if (status_from_uv(uv_poll_init(loop, &link->poll, channel), "watch the worker's channel",
                       error)) {
        fd_close(&channel);
        return error_status(error);
    }
    link->channel = channel;
    link->ended = false;
    fds.fds[START_SLAB_MOVES] = -1;

    enum status status =
        slab_moves_open(&link->slab_moves, loop, &fds.fds[START_SLAB_MOVES], error);
    /* A spare that has just died is noticed as any worker is. */
    if (!status && channel_send(channel, start, &fds, MSG_DONTWAIT) < 0 && errno != EPIPE &&
        errno != ECONNRESET)
        status = failure_errno(error, "cannot write to the worker's channel");
    fd_close(&fds.fds[START_SLAB_MOVES]);
    if (status)
        close_channel(link);
    flush(link);
    return status;
}

void worker_link_end(struct worker_link *link)
{
    if (link->channel < 0)
        return;
    link->ended = true;
    read_messages(link);
    close_channel(link);
}
