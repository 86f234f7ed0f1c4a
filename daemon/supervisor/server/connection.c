#include "daemon/supervisor/server/connection.h"

#include "daemon/supervisor/commands/dispatch.h"
#include "daemon/supervisor/commands/reply.h"
#include "daemon/supervisor/server/admission.h"
#include "daemon/supervisor/server/linger.h"
#include "proto/util/shm.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* One connection gets this many lines in one turn of the loop, so that it cannot starve others. */
#define LINES_PER_TURN 16
/* A connection may hold this much of a line and a reply without a charge to QUOTA_BUFFERED. */
#define UNCHARGED_BYTES (64 * KIB)
#define GUEST_MS 1000U

static void clear_output(struct connection_output *output)
{
    wire_fds_close(&output->fds);
    free(output->line);
    output->line = NULL;
}

static void on_timer_closed(uv_handle_t *handle)
{
    free(container_of((uv_timer_t *)handle, struct connection, guest_timer));
}

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = container_of((uv_poll_t *)handle, struct connection, poll);

    line_reader_clear(&connection->input.reader);
    clear_output(&connection->output);
    if (connection->has_guest_timer)
        uv_close((uv_handle_t *)&connection->guest_timer, on_timer_closed);
    else
        free(connection);
}

static void refund_descriptors(struct connection *connection)
{
    user_refund_descriptors(connection->caller.user, connection->charges.descriptors);
    connection->charges.descriptors = 0;
}

void connection_close(struct connection *connection)
{
    struct caller *caller = &connection->caller;

    if (connection->fd < 0)
        return;
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    if (caller->session)
        linger_close(caller->context, caller->user, connection->fd);
    else
        fd_close(&connection->fd);
    connection->fd = -1;
    wire_fds_close(&connection->input.reader.fds);
    wire_fds_close(&connection->output.fds);
    refund_descriptors(connection);
    user_refund(caller->user, QUOTA_BUFFERED, connection->charges.buffered_bytes);
    admission_leave(caller);
    dispatch_remove_caller(caller);
    user_put(caller->user);
}

/* Charges for the descriptors that the connection keeps until its next turn. If they do not fit,
 * those that the client sent are lost, and an unread reply that has some ends the connection. */
static void charge_descriptors(struct connection *connection)
{
    struct wire_fds *received = &connection->input.reader.fds;
    const uint64_t count = received->count + connection->output.fds.count;
    struct user *user = connection->caller.user;
    struct error error;

    if (connection->fd < 0)
        return;
    if (!user_charge_descriptors(user, count, &error)) {
        connection->charges.descriptors = count;
    } else if (connection->output.fds.count) {
        user_log(user, "closing a connection", error.message);
        connection_close(connection);
    } else {
        user_log(user, "dropping passed descriptors", error.message);
        wire_fds_close(received);
        received->truncated = true;
    }
}

/* Makes the charge to QUOTA_BUFFERED match what the connection holds. It can fail only if the
 * connection holds more than before. */
static enum status update_charge(struct connection *connection, struct error *error)
{
    const uint64_t held = connection->input.reader.capacity +
                          (connection->output.line ? connection->output.length : 0);
    const uint64_t bytes = held - min_u64(held, UNCHARGED_BYTES);

    if (bytes <= connection->charges.buffered_bytes)
        user_refund(connection->caller.user, QUOTA_BUFFERED,
                    connection->charges.buffered_bytes - bytes);
    else if (user_charge(connection->caller.user, QUOTA_BUFFERED,
                         bytes - connection->charges.buffered_bytes, error))
        return error_status(error);
    connection->charges.buffered_bytes = bytes;
    return STATUS_OK;
}

static void on_socket(uv_poll_t *poll, int result, int events);

static void watch(struct connection *connection, int events)
{
    if (connection->fd >= 0 && uv_poll_start(&connection->poll, events, on_socket) < 0)
        connection_close(connection);
}

/* Writes as much of the reply as the socket takes. The descriptors go with its first bytes. */
static void write_output(struct connection *connection)
{
    struct connection_output *output = &connection->output;
    const ssize_t sent = wire_send(connection->fd, output->line + output->sent,
                                   output->length - output->sent, &output->fds, MSG_DONTWAIT);

    if (sent < 0) {
        if (errno != EAGAIN)
            connection_close(connection);
        return;
    }
    wire_fds_close(&output->fds);
    output->sent += (size_t)sent;
    if (output->sent < output->length)
        return;
    clear_output(output);
    if (output->is_last)
        connection_close(connection);
}

static enum status transport_send(struct caller *caller, char *line, size_t length,
                                  struct wire_fds fds, struct error *error)
{
    struct connection *connection = container_of(caller, struct connection, caller);
    struct connection_output *output = &connection->output;

    output->line = line;
    output->length = length;
    output->sent = 0;
    output->fds = fds;
    if (length > UNCHARGED_BYTES && update_charge(connection, error)) {
        clear_output(output);
        return error_status(error);
    }
    write_output(connection);
    /* UV_WRITABLE is watched even if all was sent. It makes the loop call on_socket again, for the
     * lines that have already been read. */
    watch(connection, UV_READABLE | UV_WRITABLE);
    return STATUS_OK;
}

static void transport_disconnect(struct caller *caller)
{
    connection_close(container_of(caller, struct connection, caller));
}

static enum status transport_read_groups(const struct caller *caller, gid_t **groups, size_t *count,
                                         struct error *error)
{
    const int fd = container_of(caller, struct connection, caller)->fd;
    socklen_t size = 0;

    *groups = NULL;
    /* If there are any groups, the first call fails with ERANGE and gives their size. */
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 &&
        (errno != ERANGE || !(*groups = malloc(size)) ||
         getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, *groups, &size) < 0)) {
        const enum status status = failure_errno(error, "cannot read the client's groups");

        free(*groups);
        return status;
    }
    *count = size / sizeof **groups;
    return STATUS_OK;
}

static const struct transport socket_transport = {transport_send, transport_disconnect,
                                                  transport_read_groups};

/* Sends an error in place of reading any more, and then closes the connection. */
static void refuse_stream(struct connection *connection, const struct error *error)
{
    connection->output.is_last = true;
    line_reader_clear(&connection->input.reader);
    reply_fail(&connection->caller, error);
}

/* Reads from the socket once. It returns whether there may be more to do without waiting. */
static bool receive(struct connection *connection)
{
    struct line_reader *reader = &connection->input.reader;
    struct error error;

    /* Between two lines, this frees a long line's memory and closes any descriptors that no request
     * took. */
    if (reader->start == reader->end)
        line_reader_clear(reader);

    ssize_t received = line_reader_fill(reader, connection->fd, MSG_DONTWAIT);
    const int cause = errno;
    if (update_charge(connection, &error)) {
        refuse_stream(connection, &error);
        return false;
    }
    if (received >= 0) {
        connection->input.at_end = received == 0;
        return true;
    }
    if (cause == EMSGSIZE) {
        (void)failure(&error, STATUS_LIMIT,
                      "the line is longer than %u MiB: pass large data in a region",
                      (unsigned)(LINE_BYTES_MAX / MIB));
        refuse_stream(connection, &error);
    } else if (cause == ENOMEM) {
        (void)failure_memory(&error);
        refuse_stream(connection, &error);
    } else if (cause != EAGAIN) {
        connection_close(connection);
    }
    return false;
}

static bool is_blank(const char *line, size_t length)
{
    while (length &&
           (line[length - 1] == ' ' || line[length - 1] == '\t' || line[length - 1] == '\r'))
        length--;
    return length == 0;
}

static bool can_take_line(const struct connection *connection)
{
    return connection->fd >= 0 && !connection_is_busy(connection);
}

/* Returns whether the client has closed its socket. A client that has only shut down its sending
 * side still wants its replies. */
static bool has_gone(struct connection *connection)
{
    struct pollfd socket = {.fd = connection->fd};

    connection->input.half_closed = true;
    return poll(&socket, 1, 0) > 0 && (socket.revents & POLLHUP);
}

static void on_socket(uv_poll_t *poll, int result, int events)
{
    struct connection *connection = container_of(poll, struct connection, poll);
    bool more = true;

    refund_descriptors(connection);
    if (result < 0 || ((events & UV_DISCONNECT) && has_gone(connection)))
        connection_close(connection);
    else if (connection->output.line)
        write_output(connection);

    for (int turn = 0; turn < LINES_PER_TURN && more && can_take_line(connection); turn++) {
        size_t length = 0;
        const char *line =
            line_reader_next(&connection->input.reader, connection->input.at_end, &length);

        if (line && !is_blank(line, length)) {
            /* A drain does not wait for a request that comes after it began. */
            connection->owed.reply = false;
            dispatch_line(&connection->caller, line, length);
        } else if (!line && connection->input.at_end) {
            connection_close(connection);
        } else if (!line) {
            more = receive(connection);
        }
    }
    charge_descriptors(connection);
    if (connection->caller.reply.is_pending)
        watch(connection, connection->input.half_closed ? 0 : UV_DISCONNECT);
    else if (connection->output.line)
        watch(connection, UV_WRITABLE);
    else
        watch(connection, more ? UV_READABLE | UV_WRITABLE : UV_READABLE);
}

static void dismiss_guest(struct connection *connection)
{
    if (can_take_line(connection))
        refuse_stream(connection, &connection->caller.refusal);
    connection_close(connection);
}

static void on_guest_overdue(uv_timer_t *timer)
{
    dismiss_guest(container_of(timer, struct connection, guest_timer));
}

static void welcome_guest(struct connection *connection)
{
    const struct command_context *context = connection->caller.context;

    connection->output.is_last = true;
    connection->has_guest_timer = uv_timer_init(context->loop, &connection->guest_timer) == 0;
    if (!connection->has_guest_timer ||
        uv_timer_start(&connection->guest_timer, on_guest_overdue, GUEST_MS, 0) < 0)
        dismiss_guest(connection);

    struct caller *surplus = admission_find_surplus(context);
    if (surplus)
        dismiss_guest(container_of(surplus, struct connection, caller));
}

void connection_accept(struct command_context *context, int fd)
{
    struct connection *connection = calloc(1, sizeof *connection);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    struct user *user = NULL;

    if (!connection || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0 ||
        !(user = user_get(context->users, peer.uid)) ||
        uv_poll_init(context->loop, &connection->poll, fd) < 0) {
        limit_log_write(&context->users->log, LIMIT_LOG_NO_USER, "cannot take a connection",
                        strerror(errno));
        user_put(user);
        free(connection);
        fd_close(&fd);
        return;
    }
    connection->fd = fd;
    connection->caller = (struct caller){.context = context,
                                         .transport = &socket_transport,
                                         .received_fds = &connection->input.reader.fds,
                                         .user = user,
                                         .pid = (uint32_t)peer.pid,
                                         .gid = peer.gid};
    dispatch_add_caller(&connection->caller);
    admission_enter(&connection->caller);
    if (caller_is_guest(&connection->caller))
        welcome_guest(connection);
    watch(connection, UV_READABLE);
}
