#include "daemon/supervisor/recovery/slab_moves.h"

#include "daemon/supervisor/session/resources.h"
#include "proto/util/shm.h"

static enum status record(struct supervisor *supervisor, const struct message *move,
                          struct wire_fds *fds, struct error *error)
{
    struct session *session = handle_find(&supervisor->sessions, move->session);
    struct slab *slab =
        session && !move->is_state ? handle_find(&session->slabs, move->slab) : NULL;

    if (session && move->is_state &&
        asset_find_state(session, move->slab, move->slab_size, move->place != SLAB_UNUSED, &slab,
                         error))
        return error_status(error);
    if (!slab)
        return failure(error, STATUS_BAD_HANDLE, "the slab has been freed");
    if (move->place != SLAB_UNUSED && fds->count == 0)
        return failure(error, STATUS_LIMIT, "the supervisor has run out of descriptors");
    slab_move(supervisor, slab, move->place, wire_fds_take(fds));
    return STATUS_OK;
}

static void on_readable(uv_poll_t *poll, int result, int events)
{
    struct ledger *ledger = container_of(poll, struct ledger, poll);
    struct message message;
    struct wire_fds fds;
    struct error error = {0};
    ssize_t transferred = channel_receive(ledger->fd, &message, &fds, MSG_DONTWAIT);

    (void)events;
    if (transferred > 0) {
        message.status = record(poll->loop->data, &message, &fds, &error);
        message_set_text(&message, error.message);
        /* The worker sends one at a time and waits, so there is room. */
        transferred = channel_send(ledger->fd, &message, NULL, MSG_DONTWAIT);
    }
    wire_fds_close(&fds);
    /* A worker that lives is then told so, where it would have waited for ever. */
    if (result < 0 || transferred == 0 || (transferred < 0 && errno != EAGAIN))
        ledger_close(ledger);
}

enum status ledger_open(struct ledger *ledger, uv_loop_t *loop, int *worker_end,
                        struct error *error)
{
    int ends[2];

    ledger->fd = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return failure_errno(error, "cannot make the worker's ledger");
    *worker_end = ends[1];
    if (status_from_uv(uv_poll_init(loop, &ledger->poll, ends[0]), "watch the ledger", error)) {
        fd_close(&ends[0]);
        return error_status(error);
    }
    ledger->fd = ends[0];
    return status_from_uv(uv_poll_start(&ledger->poll, UV_READABLE, on_readable),
                          "watch the ledger", error);
}

void ledger_close(struct ledger *ledger)
{
    if (ledger->fd >= 0)
        uv_close((uv_handle_t *)&ledger->poll, NULL);
    fd_close(&ledger->fd);
}
