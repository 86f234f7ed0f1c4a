/* One client's socket. Requests are taken one at a time, and nothing is read while one is being
 * answered, so a client that floods or never reads holds one line and one reply at most. */
#ifndef DAEMON_SUPERVISOR_SERVER_CONNECTION_H
#define DAEMON_SUPERVISOR_SERVER_CONNECTION_H

#include "daemon/supervisor/session/session.h"
#include "proto/util/json.h"

struct inline_run;

struct connection {
    struct supervisor *supervisor;
    struct list link;
    struct user *user;
    uint64_t number;
    uint32_t pid;
    uint32_t gid;
    bool charged;      /* to the user's quota */
    uint64_t buffered; /* likewise: bytes of a long line and a long reply */
    int fd;
    uv_poll_t poll;
    struct line_reader reader;
    bool at_end;      /* the client has sent all that it will */
    bool half_closed; /* so its socket can no longer tell that it has gone */
    bool last_reply;  /* the stream is beyond repair: close once this is sent */
    bool answering;   /* a request has been read, and its reply not yet made */
    cJSON *id;        /* of that request, if it has one */
    bool asking;      /* the session's change is a question */
    cJSON *result;    /* for when the session's change has been made */
    char *reply;
    size_t reply_length;
    size_t reply_sent;
    struct wire_fds reply_fds; /* owned */
    struct session *session;   /* NULL until the client attaches */
    struct session_owner session_owner;
    struct kernel_waiter kernel_waiter;
    struct inline_run *inline_run;
    /* In a drain. */
    uint64_t owed_jobs; /* those before this position in its ring */
    bool is_owed_reply;
};

/* Takes the socket. */
void connection_accept(struct supervisor *supervisor, int fd);

/* The memory stays valid until the present callback returns. */
void connection_close(struct connection *connection);

/* Answer the present request. `result` is taken; NULL means that memory ran out. */
void connection_succeed(struct connection *connection, cJSON *result);
void connection_fail(struct connection *connection, const struct error *error);

/* For an error with more fields than its code and message. The first returns NULL if memory runs
 * out, and the second takes the body, whatever it is. */
cJSON *connection_describe_error(const struct error *error);
void connection_answer(struct connection *connection, bool ok, cJSON *body);

#endif
