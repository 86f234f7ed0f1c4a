/* One client's socket. A connection reads lines, passes them to the commands, and writes the
 * replies. It reads nothing while a request is unanswered or a reply is unsent. So a client that
 * floods it, or never reads, can make it hold only one line and one reply. */
#ifndef DAEMON_SUPERVISOR_SERVER_CONNECTION_H
#define DAEMON_SUPERVISOR_SERVER_CONNECTION_H

#include "daemon/supervisor/commands/caller.h"

struct connection_input {
    struct line_reader reader;
    bool at_end; /* Everything that the client will send has been read. */
    /* The client has shut down its sending side. From then on UV_DISCONNECT is always set, so that
     * event cannot show whether the client has gone. */
    bool half_closed;
};

struct connection_output {
    char *line; /* This is the reply that is being sent, or NULL. */
    size_t length;
    size_t sent;
    struct wire_fds fds;
    bool is_last; /* The input cannot be read any further, so close after this reply. */
};

/* What the connection has charged to its user's quotas. */
struct connection_charges {
    uint64_t descriptors;    /* These came with a request or go with a reply, and still wait. */
    uint64_t buffered_bytes; /* These pay for a long line and a long reply. */
};

/* What a drain must finish for this client before the daemon stops. */
struct owed_work {
    uint64_t jobs_end; /* The jobs before this position in the ring are owed. 0 means none. */
    bool reply;
};

struct connection {
    struct caller caller;
    int fd; /* It is -1 once the connection is closed. */
    uv_poll_t poll;
    uv_timer_t guest_timer; /* It limits how long a guest may take to ask. */
    bool has_guest_timer;
    struct connection_input input;
    struct connection_output output;
    struct connection_charges charges;
    struct owed_work owed;
};

/* Makes a connection for a new client, and takes the socket `fd`. */
void connection_accept(struct command_context *context, int fd);

/* The memory stays valid until the present callback of the event loop returns. */
void connection_close(struct connection *connection);

/* Returns the connection for a node of the context's list of callers. */
static inline struct connection *connection_at(struct list *node)
{
    return container_of(node, struct connection, caller.link);
}

/* Returns whether a request is unanswered, or its reply is not yet sent in full. */
static inline bool connection_is_busy(const struct connection *connection)
{
    return connection->caller.reply.is_pending || connection->output.line;
}

#endif
