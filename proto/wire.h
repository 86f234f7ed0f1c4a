/* Bytes and descriptors on a Unix socket, and the lines that they make. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define WIRE_FDS_MAX 8U

struct wire_fds {
    int fds[WIRE_FDS_MAX];
    unsigned count;
    bool truncated; /* descriptors were lost: too many, or no room in this process */
};

/* As sendmsg and recvmsg, but EINTR is retried and SIGPIPE is never raised. `fds` may be NULL
 * for sending; received descriptors are added to it. */
ssize_t wire_send(int socket, const void *data, size_t size, const struct wire_fds *fds, int flags);
ssize_t wire_receive(int socket, void *data, size_t size, struct wire_fds *fds, int flags);

/* Hands over the oldest descriptor, or -1. */
int wire_fds_take(struct wire_fds *fds);
void wire_fds_close(struct wire_fds *fds);

/* Zero is an empty reader. */
struct line_reader {
    char *data;
    size_t capacity;
    size_t start;   /* of the next line */
    size_t scanned; /* there is no newline from start to here */
    size_t end;
    struct wire_fds fds;
};

/* Receives once. Returns as recv does, with EMSGSIZE for a line past LINE_BYTES_MAX.
 * Earlier lines become invalid. */
ssize_t line_reader_fill(struct line_reader *reader, int socket, int flags);

/* The next line without its newline, or NULL. `at_end` takes a last line that lacks one. */
const char *line_reader_next(struct line_reader *reader, bool at_end, size_t *length);

/* Leaves the reader empty and usable. */
void line_reader_clear(struct line_reader *reader);

#endif
