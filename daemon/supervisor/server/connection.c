#include "daemon/supervisor/server/connection.h"

#include "daemon/log.h"
#include "daemon/supervisor/commands/commands.h"
#include "daemon/supervisor/commands/inline_run.h"
#include "proto/util/shm.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* Lines of one connection in one turn of the loop. */
#define LINES_A_TURN 16
/* A line and a reply up to this size count against no quota. */
#define FREE_BYTES (64 * KIB)

static void on_closed(uv_handle_t *handle)
{
    struct connection *connection = container_of((uv_poll_t *)handle, struct connection, poll);

    line_reader_clear(&connection->reader);
    wire_fds_close(&connection->reply_fds);
    cJSON_Delete(connection->id);
    cJSON_Delete(connection->result);
    free(connection->reply);
    free(connection);
}

void connection_close(struct connection *connection)
{
    if (connection->fd < 0)
        return;
    list_remove(&connection->link);
    connection->supervisor->connection_count--;
    kernel_cache_cancel(&connection->kernel_waiter);
    if (connection->session)
        session_close(connection->session);
    inline_run_close(connection->inline_run);
    user_refund(connection->user, QUOTA_CONNECTIONS, connection->charged);
    user_refund(connection->user, QUOTA_BUFFERED, connection->buffered);
    user_put(connection->user);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    fd_close(&connection->fd);
}

/* Brings the charge up to date. It fails only if that has grown. */
static enum status charge(struct connection *connection, struct error *error)
{
    const uint64_t held =
        connection->reader.capacity + (connection->reply ? connection->reply_length : 0);
    const uint64_t bytes = held - min_u64(held, FREE_BYTES);

    if (bytes <= connection->buffered)
        user_refund(connection->user, QUOTA_BUFFERED, connection->buffered - bytes);
    else if (user_charge(connection->user, QUOTA_BUFFERED, bytes - connection->buffered, error))
        return error_status(error);
    connection->buffered = bytes;
    return STATUS_OK;
}

static void on_socket(uv_poll_t *poll, int result, int events);

static void watch(struct connection *connection, int events)
{
    if (connection->fd >= 0 && uv_poll_start(&connection->poll, events, on_socket) < 0)
        connection_close(connection);
}

static void send_reply(struct connection *connection)
{
    ssize_t sent = wire_send(connection->fd, connection->reply + connection->reply_sent,
                             connection->reply_length - connection->reply_sent,
                             &connection->reply_fds, MSG_DONTWAIT);

    if (sent < 0) {
        if (errno != EAGAIN)
            connection_close(connection);
        return;
    }
    wire_fds_close(&connection->reply_fds);
    connection->reply_sent += (size_t)sent;
    if (connection->reply_sent < connection->reply_length)
        return;
    free(connection->reply);
    connection->reply = NULL;
    if (connection->last_reply)
        connection_close(connection);
}

cJSON *connection_describe_error(const struct error *error)
{
    cJSON *body = cJSON_CreateObject();

    return json_keep_if(body, json_add_string(body, "code", status_name((int)error->status)) &&
                                  json_add_string(body, "message", error->message));
}

static void print_reply(struct connection *connection, bool ok, cJSON *body)
{
    cJSON *reply = cJSON_CreateObject();
    bool complete =
        !connection->id || json_add(reply, "id", cJSON_Duplicate(connection->id, false));

    complete &= json_add_bool(reply, "ok", ok);
    complete &= json_add(reply, ok ? "result" : "error", body);
    free(connection->reply);
    connection->reply = complete ? json_print_line(reply, &connection->reply_length) : NULL;
    cJSON_Delete(reply);
}

void connection_answer(struct connection *connection, bool ok, cJSON *body)
{
    struct error error;

    print_reply(connection, ok, body);
    if (connection->reply && connection->reply_length > FREE_BYTES && charge(connection, &error))
        print_reply(connection, false, connection_describe_error(&error));
    cJSON_Delete(connection->id);
    connection->id = NULL;
    connection->reply_sent = 0;
    connection->answering = false;
    if (!connection->reply) {
        log_line("closing a connection: no memory for its reply");
        connection_close(connection);
        return;
    }
    send_reply(connection);
    /* Also when all was sent: this brings the loop back for lines that are already read. */
    watch(connection, UV_READABLE | UV_WRITABLE);
}

void connection_fail(struct connection *connection, const struct error *error)
{
    wire_fds_close(&connection->reply_fds);
    connection_answer(connection, false, connection_describe_error(error));
}

void connection_succeed(struct connection *connection, cJSON *result)
{
    struct error error;

    if (result) {
        connection_answer(connection, true, result);
    } else {
        (void)failure_memory(&error);
        connection_fail(connection, &error);
    }
}

static void refuse_stream(struct connection *connection, const struct error *error)
{
    connection->last_reply = true;
    line_reader_clear(&connection->reader);
    connection_fail(connection, error);
}

/* Returns whether there may be more to do at once. */
static bool receive(struct connection *connection)
{
    struct line_reader *reader = &connection->reader;
    struct error error;

    /* Between lines, give back a long line's memory, and descriptors that no request took. */
    if (reader->start == reader->end)
        line_reader_clear(reader);

    ssize_t received = line_reader_fill(reader, connection->fd, MSG_DONTWAIT);
    const int cause = errno;
    if (charge(connection, &error)) {
        refuse_stream(connection, &error);
        return false;
    }
    if (received >= 0) {
        connection->at_end = received == 0;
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

static bool is_free(const struct connection *connection)
{
    return connection->fd >= 0 && !connection->answering && !connection->reply;
}

/* A client that has only finished sending still wants its replies. */
static bool has_gone(struct connection *connection)
{
    struct pollfd socket = {.fd = connection->fd};

    connection->half_closed = true;
    return poll(&socket, 1, 0) > 0 && (socket.revents & POLLHUP);
}

static void on_socket(uv_poll_t *poll, int result, int events)
{
    struct connection *connection = container_of(poll, struct connection, poll);
    bool more = true;

    if (result < 0 || ((events & UV_DISCONNECT) && has_gone(connection)))
        connection_close(connection);
    else if (connection->reply)
        send_reply(connection);

    for (int turn = 0; turn < LINES_A_TURN && more && is_free(connection); turn++) {
        size_t length = 0;
        const char *line = line_reader_next(&connection->reader, connection->at_end, &length);

        if (line && !is_blank(line, length)) {
            connection->answering = true;
            commands_handle(connection, line, length);
        } else if (!line && connection->at_end) {
            connection_close(connection);
        } else if (!line) {
            more = receive(connection);
        }
    }
    if (connection->answering)
        watch(connection, connection->half_closed ? 0 : UV_DISCONNECT);
    else if (connection->reply)
        watch(connection, UV_WRITABLE);
    else
        watch(connection, more ? UV_READABLE | UV_WRITABLE : UV_READABLE);
}

static void on_session_broken(struct session_owner *owner)
{
    connection_close(container_of(owner, struct connection, session_owner));
}

void connection_accept(struct supervisor *supervisor, int fd)
{
    struct connection *connection = calloc(1, sizeof *connection);
    struct ucred peer;
    socklen_t peer_size = sizeof peer;
    struct user *user = NULL;
    struct error error;

    if (!connection || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) < 0 ||
        !(user = user_get(&supervisor->users, &supervisor->settings, peer.uid)) ||
        uv_poll_init(&supervisor->loop, &connection->poll, fd) < 0) {
        log_line("cannot take a connection: %s", strerror(errno));
        user_put(user);
        free(connection);
        fd_close(&fd);
        return;
    }
    connection->user = user;
    connection->number = ++supervisor->connections_made;
    connection->pid = (uint32_t)peer.pid;
    connection->gid = peer.gid;
    list_init(&connection->kernel_waiter.link);
    connection->supervisor = supervisor;
    connection->fd = fd;
    connection->session_owner = (struct session_owner){commands_on_changed, on_session_broken};
    list_init(&connection->link);
    list_append(&supervisor->connections, &connection->link);
    if (++supervisor->connection_count > CONNECTIONS_MAX)
        (void)failure(&error, STATUS_LIMIT, "the daemon has %u connections, which is the limit",
                      CONNECTIONS_MAX);
    else
        connection->charged = !user_charge(user, QUOTA_CONNECTIONS, 1, &error);
    if (connection->charged)
        watch(connection, UV_READABLE);
    else
        refuse_stream(connection, &error);
}
