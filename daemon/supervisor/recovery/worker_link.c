#include "daemon/supervisor/recovery/worker_link.h"

#include "daemon/supervisor/session/model_messages.h"
#include "daemon/supervisor/session/session_messages.h"
#include "daemon/supervisor/session/uv_status.h"
#include "proto/util/shm.h"

#include <string.h>

static void on_channel(uv_poll_t *poll, int result, int events);

/* Returns false, with errno set, if the channel refuses a message. */
static bool send_all(struct worker_link *link)
{
    struct message message;
    struct wire_fds fds;

    /* Models go first, because pipelines name them. */
    while (model_next_message(link->models, &message, &fds)) {
        if (channel_send(link->channel, &message, &fds, MSG_DONTWAIT) < 0)
            return false;
        model_message_sent(link->models, &message);
    }
    while (!list_is_empty(&link->sessions->senders)) {
        struct session *session =
            container_of(link->sessions->senders.next, struct session, sender_link);

        if (!session_next_message(session, &message, &fds))
            list_remove(&session->sender_link);
        else if (channel_send(link->channel, &message, &fds, MSG_DONTWAIT) >= 0)
            session_message_sent(session);
        else
            return false;
    }
    if (!link->has_sent_all)
        link->has_sent_all =
            channel_send(link->channel, &(struct message){.type = MESSAGE_ALL_SENT}, NULL,
                         MSG_DONTWAIT) >= 0;
    return link->has_sent_all;
}

void worker_link_flush(struct worker_link *link)
{
    int events = UV_READABLE;

    if (link->channel < 0 || link->ended)
        return;
    if (link->may_send && !link->lifecycle->stopping && !send_all(link)) {
        /* A dead worker needs no action here, because the next one is sent everything. */
        if (errno == EAGAIN)
            events |= UV_WRITABLE;
        else if (errno != EPIPE && errno != ECONNRESET)
            worker_process_kill(link->worker, strerror(errno));
    }
    if (uv_poll_start(&link->poll, events, on_channel) < 0)
        worker_process_kill(link->worker, "cannot watch its channel");
}

/* Handles every message that has arrived. It returns false if the channel has ended. */
static bool read_messages(struct worker_link *link)
{
    for (;;) {
        struct message message;
        struct wire_fds fds;
        struct error error;
        ssize_t received = channel_receive(link->channel, &message, &fds, MSG_DONTWAIT);

        wire_fds_close(&fds);
        /* A reset only means that the worker died with messages unread. The messages that it sent
         * can still be received. */
        if (received < 0 && errno == ECONNRESET)
            continue;
        if (received <= 0)
            return received < 0 && errno == EAGAIN;

        struct session *session = handle_find(&link->sessions->table, message.session);
        error_format(&error, message.status, 0, "%s", message.text);
        if (message.type == MESSAGE_READY) {
            link->may_send = !message.status;
            link->on_ready(link, &message);
        } else if (message.type == MESSAGE_MODEL_ANSWER) {
            model_take_answer(link->models, message.handle, message.status ? &error : NULL);
        } else if (session && message.type == MESSAGE_REPLY) {
            session_finish_change(session, &message.capacity, message.status ? &error : NULL);
        } else if (session && message.type == MESSAGE_BROKEN) {
            session_report_broken(session, &error);
        }
    }
}

static void on_channel(uv_poll_t *poll, int result, int events)
{
    struct worker_link *link = container_of(poll, struct worker_link, poll);

    (void)events;
    link->ended = !read_messages(link) || result < 0;
    if (!link->ended)
        worker_link_flush(link);
    else if (uv_poll_stop(poll) < 0)
        worker_process_kill(link->worker, "cannot stop watching its channel");
}

static void close_channel(struct worker_link *link)
{
    uv_close((uv_handle_t *)&link->poll, NULL);
    fd_close(&link->channel);
    slab_moves_close(&link->slab_moves);
    link->may_send = false;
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
    link->ended = link->has_sent_all = false;
    fds.fds[START_SLAB_MOVES] = -1;

    enum status status =
        slab_moves_open(&link->slab_moves, loop, link->sessions, &fds.fds[START_SLAB_MOVES], error);
    /* If the process has just died, that is handled when it is reaped, as for any worker. */
    if (!status && channel_send(channel, start, &fds, MSG_DONTWAIT) < 0 && errno != EPIPE &&
        errno != ECONNRESET)
        status = failure_errno(error, "cannot write to the worker's channel");
    fd_close(&fds.fds[START_SLAB_MOVES]);
    if (status)
        close_channel(link);
    worker_link_flush(link);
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
