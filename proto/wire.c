#include "proto/wire.h"

#include "proto/bounds.h"
#include "proto/util/shm.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define READER_BYTES_FIRST 4096U

union control {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(WIRE_FDS_MAX * sizeof(int))];
};

ssize_t wire_send(int socket, const void *data, size_t size, const struct wire_fds *fds, int flags)
{
    struct iovec part = {.iov_base = (void *)data, .iov_len = size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union control control = {0};
    ssize_t sent = 0;

    if (fds && fds->count) {
        message.msg_control = control.bytes;
        message.msg_controllen = CMSG_SPACE(fds->count * sizeof(int));
        control.alignment.cmsg_level = SOL_SOCKET;
        control.alignment.cmsg_type = SCM_RIGHTS;
        control.alignment.cmsg_len = CMSG_LEN(fds->count * sizeof(int));
        memcpy(control.bytes + CMSG_LEN(0), fds->fds, fds->count * sizeof(int));
    }
    do
        sent = sendmsg(socket, &message, flags | MSG_NOSIGNAL);
    while (sent < 0 && errno == EINTR);
    return sent;
}

static void collect_fds(struct msghdr *message, struct wire_fds *fds)
{
    if (message->msg_flags & MSG_CTRUNC)
        fds->truncated = true;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
            int fd = -1;

            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (fds->count < WIRE_FDS_MAX) {
                fds->fds[fds->count++] = fd;
            } else {
                fds->truncated = true;
                fd_close(&fd);
            }
        }
    }
}

ssize_t wire_receive(int socket, void *data, size_t size, struct wire_fds *fds, int flags)
{
    struct iovec part = {.iov_base = data, .iov_len = size};
    union control control = {0};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = sizeof control.bytes};
    ssize_t received = 0;

    do
        received = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    while (received < 0 && errno == EINTR);
    if (received >= 0)
        collect_fds(&message, fds);
    return received;
}

int wire_fds_take(struct wire_fds *fds)
{
    if (fds->count == 0)
        return -1;
    int fd = fds->fds[0];

    fds->count--;
    memmove(fds->fds, fds->fds + 1, fds->count * sizeof(int));
    return fd;
}

void wire_fds_close(struct wire_fds *fds)
{
    while (fds->count)
        fd_close(&fds->fds[--fds->count]);
    fds->truncated = false;
}

static int make_room(struct line_reader *reader)
{
    if (reader->start) {
        memmove(reader->data, reader->data + reader->start, reader->end - reader->start);
        reader->end -= reader->start;
        reader->scanned -= reader->start;
        reader->start = 0;
    }
    if (reader->end < reader->capacity)
        return 0;
    if (reader->capacity > LINE_BYTES_MAX) {
        errno = EMSGSIZE;
        return -1;
    }
    size_t capacity =
        min_u64(max_u64(2 * reader->capacity, READER_BYTES_FIRST), LINE_BYTES_MAX + 1);
    char *data = realloc(reader->data, capacity);

    if (!data)
        return -1;
    reader->data = data;
    reader->capacity = capacity;
    return 0;
}

ssize_t line_reader_fill(struct line_reader *reader, int socket, int flags)
{
    if (make_room(reader) < 0)
        return -1;
    ssize_t received = wire_receive(socket, reader->data + reader->end,
                                    reader->capacity - reader->end, &reader->fds, flags);

    if (received > 0)
        reader->end += (size_t)received;
    return received;
}

const char *line_reader_next(struct line_reader *reader, bool at_end, size_t *length)
{
    if (reader->start == reader->end)
        return NULL;
    const char *line = reader->data + reader->start;
    const char *newline =
        memchr(reader->data + reader->scanned, '\n', reader->end - reader->scanned);

    if (!newline && !at_end) {
        reader->scanned = reader->end;
        return NULL;
    }
    *length = newline ? (size_t)(newline - line) : reader->end - reader->start;
    reader->start += *length + (newline ? 1 : 0);
    reader->scanned = reader->start;
    return line;
}

void line_reader_clear(struct line_reader *reader)
{
    wire_fds_close(&reader->fds);
    free(reader->data);
    *reader = (struct line_reader){0};
}
