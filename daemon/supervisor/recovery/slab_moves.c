#include "daemon/supervisor/recovery/slab_moves.h"

#include "daemon/supervisor/session/resources.h"
#include "proto/util/shm.h"

static enum status record(struct supervisor *supervisor, const struct message *move,
                          struct wire_fds *fds, struct error *error)
{
    struct session *session = handle_find(&supervisor->sessions, move->session);
    const struct slab_info *moved = &move->slab;
    struct slab *slab = session ? handle_find(&session->slabs, moved->handle) : NULL;

    if (!session || (!slab && !moved->is_state))
        return failure(error, STATUS_BAD_HANDLE, "the slab has been freed");
    if (moved->residency != SLAB_UNUSED && fds->count == 0)
        return failure(error, STATUS_LIMIT, "the supervisor has run out of descriptors");
    if (moved->is_state)
        return resource_move_state(session, moved, wire_fds_take(fds), error);
    slab_move(supervisor, slab, moved->residency, wire_fds_take(fds));
    return STATUS_OK;
}

static void on_readable(uv_poll_t *poll, int result, int events)
{
    struct slab_moves *slab_moves = container_of(poll, struct slab_moves, poll);
    struct message message;
    struct wire_fds fds;
    struct error error = {0};
    ssize_t transferred = channel_receive(slab_moves->fd, &message, &fds, MSG_DONTWAIT);

    (void)events;
    if (transferred > 0) {
        message.status = record(poll->loop->data, &message, &fds, &error);
        message_set_text(&message, error.message);
        /* The worker sends one at a time and waits, so there is room. */
        transferred = channel_send(slab_moves->fd, &message, NULL, MSG_DONTWAIT);
    }
    wire_fds_close(&fds);
    /* A worker that lives is then told so, where it would have waited for ever. */
    if (result < 0 || transferred == 0 || (transferred < 0 && errno != EAGAIN))
        slab_moves_close(slab_moves);
}

enum status slab_moves_open(struct slab_moves *slab_moves, uv_loop_t *loop, int *worker_end,
                            struct error *error)
{
    int ends[2];

    slab_moves->fd = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return failure_errno(error, "cannot make the channel for slab moves");
    *worker_end = ends[1];
    if (status_from_uv(uv_poll_init(loop, &slab_moves->poll, ends[0]), "watch the slab moves",
                       error)) {
        fd_close(&ends[0]);
        return error_status(error);
    }
    slab_moves->fd = ends[0];
    return status_from_uv(uv_poll_start(&slab_moves->poll, UV_READABLE, on_readable),
                          "watch the slab moves", error);
}

void slab_moves_close(struct slab_moves *slab_moves)
{
    if (slab_moves->fd >= 0)
        uv_close((uv_handle_t *)&slab_moves->poll, NULL);
    fd_close(&slab_moves->fd);
}
