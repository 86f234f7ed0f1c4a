/* Sends and receives bytes and descriptors on a Unix socket, and splits the bytes into lines. */
#ifndef PROTO_WIRE_H
#define PROTO_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define WIRE_FDS_MAX 8U

struct wire_fds {
    int fds[WIRE_FDS_MAX];
    unsigned count;
    bool truncated; /* Some were lost, because too many came or this process had no room. */
};

/* These work as sendmsg and recvmsg do, but they retry after EINTR and never raise SIGPIPE. For
 * sending, `fds` may be NULL. Received descriptors are added to `fds`. */
ssize_t wire_send(int socket, const void *data, size_t size, const struct wire_fds *fds, int flags);
ssize_t wire_receive(int socket, void *data, size_t size, struct wire_fds *fds, int flags);

/* Removes and returns the oldest descriptor, or -1 if there is none. The caller must close it. */
int wire_fds_take(struct wire_fds *fds);
void wire_fds_close(struct wire_fds *fds);

/* A zeroed struct is an empty reader. */
struct line_reader {
    char *data;
    size_t capacity;
    size_t start;   /* of the next line */
    size_t scanned; /* There is no newline between `start` and this offset. */
    size_t end;
    struct wire_fds fds;
};

/* Reads from the socket once, and returns as recv does. It fails with EMSGSIZE if a line is longer
 * than LINE_BYTES_MAX. Lines that were returned earlier become invalid. */
ssize_t line_reader_fill(struct line_reader *reader, int socket, int flags);

/* Returns the next line without its newline, or NULL if none is complete. If `at_end` is set, the
 * last line needs no newline. */
const char *line_reader_next(struct line_reader *reader, bool at_end, size_t *length);

/* Leaves the reader empty and usable. */
void line_reader_clear(struct line_reader *reader);

#endif
