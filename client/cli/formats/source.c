#include "client/cli/formats/source.h"

#include "client/cli/stop.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUFFER_BYTES 4096U
#define WHOLE_FILE_BYTES (UINT64_C(1) << 20)
/* A pipe's header is trusted up to this size, which is more than a frame of 4K RGB. */
#define TRUSTED_BYTES (UINT64_C(32) << 20)

bool source_adopt(struct source *source, const char *name, int fd, struct problem *problem)
{
    struct stat file;

    *source = (struct source){.name = name, .fd = fd};
    if (fd < 0 || fstat(fd, &file) < 0)
        return fail(problem, "cannot open %s: %s", name, strerror(errno));
    if (S_ISDIR(file.st_mode))
        return fail(problem, "%s is a directory: name the files in it", name);
    /* Files in /proc report a size of 0, so an empty file is read as a pipe is. */
    source->is_file = S_ISREG(file.st_mode) && file.st_size > 0;
    source->size = (uint64_t)file.st_size;
    source->origin = source->is_file ? lseek(fd, 0, SEEK_CUR) : -1;
    source->modified = file.st_mtim;
    source->capacity = BUFFER_BYTES;
    source->buffer = malloc(BUFFER_BYTES);
    return source->buffer || fail(problem, "out of memory");
}

static bool is_standard_input(const char *path)
{
    return strcmp(path, "-") == 0;
}

const char *source_name(const char *path)
{
    return is_standard_input(path) ? "standard input" : path;
}

bool source_may_stall(const char *path)
{
    struct stat file;

    return (is_standard_input(path) ? fstat(STDIN_FILENO, &file) : stat(path, &file)) == 0 &&
           (S_ISFIFO(file.st_mode) || S_ISCHR(file.st_mode) || S_ISSOCK(file.st_mode));
}

int source_open_descriptor(const char *path)
{
    if (is_standard_input(path))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);

    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    /* A file that another process has a lease on is worth waiting for. */
    return fd < 0 && errno == EWOULDBLOCK ? open(path, O_RDONLY | O_CLOEXEC) : fd;
}

bool source_open(struct source *source, const char *path, struct problem *problem)
{
    return source_adopt(source, source_name(path), source_open_descriptor(path), problem);
}

bool source_rewind(struct source *source, struct problem *problem)
{
    const struct source before = *source;

    if (lseek(before.fd, before.origin, SEEK_SET) < 0)
        return fail(problem, "cannot read %s again: %s", before.name, strerror(errno));
    free(before.buffer);
    if (!source_adopt(source, before.name, before.fd, problem))
        return false;
    return (source->size == before.size && source->modified.tv_sec == before.modified.tv_sec &&
            source->modified.tv_nsec == before.modified.tv_nsec) ||
           fail(problem, "%s has changed since it was first read", before.name);
}

void source_close(struct source *source)
{
    /* Nothing was written, so nothing can be lost. */
    if (source->fd >= 0)
        (void)close(source->fd);
    free(source->buffer);
    source->fd = -1;
    source->buffer = NULL;
}

/* A named pipe must be polled first, because it reads as empty until it has had a writer. */
static bool wait_for_data(struct source *source, struct problem *problem)
{
    struct pollfd watched[] = {{.fd = source->fd, .events = POLLIN},
                               {.fd = stop_fd(), .events = POLLIN}};

    if (poll(watched, 1, 0) > 0 && !stop_is_requested())
        return true;
    if (source->on_stall && !source->on_stall(source->stall_context, problem))
        return false;
    while (poll(watched, 2, -1) < 0)
        if (errno != EINTR)
            return fail(problem, "cannot wait for %s: %s", source->name, strerror(errno));
    return !watched[1].revents || fail(problem, "%s is abandoned", source->name);
}

static bool read_once(struct source *source, void *data, size_t size, size_t *count,
                      struct problem *problem)
{
    ssize_t got = -1;

    while (got < 0) {
        if (!source->is_file && !wait_for_data(source, problem))
            return false;
        got = read(source->fd, data, size);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return fail(problem, "cannot read %s: %s", source->name, strerror(errno));
    }
    source->at_end = got == 0;
    *count = (size_t)got;
    return true;
}

/* Reads once more into the buffer. The buffer grows only when unread data fills it. */
static bool fill(struct source *source, struct problem *problem)
{
    size_t count = 0;

    if (source->start) {
        memmove(source->buffer, source->buffer + source->start, source->end - source->start);
        source->end -= source->start;
        source->start = 0;
    }

    /* A small file gets room for all of it, and for the read that finds its end. */
    const size_t grown =
        source->is_file && source->size < WHOLE_FILE_BYTES && source->size >= source->capacity
            ? source->size + 1
            : 2 * source->capacity;
    const size_t capacity = source->end == source->capacity ? grown
                            : source->end                   ? source->capacity
                                                            : BUFFER_BYTES;
    char *buffer =
        capacity == source->capacity ? source->buffer : realloc(source->buffer, capacity);
    if (!buffer)
        return fail(problem, "%s: out of memory", source->name);
    source->buffer = buffer;
    source->capacity = capacity;

    const bool ok =
        read_once(source, buffer + source->end, capacity - source->end, &count, problem);
    source->end += count;
    return ok;
}

bool source_starts_with(struct source *source, const char *text, bool *matches,
                        struct problem *problem)
{
    *matches = true;
    for (size_t i = 0; text[i] && *matches; i++) {
        if (source->start + i == source->end && !source->at_end && !fill(source, problem))
            return false;
        *matches = source->start + i < source->end && source->buffer[source->start + i] == text[i];
    }
    return true;
}

bool source_peek(struct source *source, uint64_t size, struct problem *problem)
{
    while (source->end - source->start < size && !source->at_end)
        if (!fill(source, problem))
            return false;
    return true;
}

bool source_expect(struct source *source, uint64_t size, uint64_t *available,
                   struct problem *problem)
{
    *available = source->is_file && source->size < size ? source_bytes_left(source) : size;
    if (source->is_file || size <= TRUSTED_BYTES || size <= source->verified_bytes)
        return true;
    if (!source_peek(source, size, problem))
        return false;
    if (source->end - source->start < size)
        *available = source->end - source->start;
    else
        source->verified_bytes = size;
    return true;
}

bool source_read(struct source *source, void *data, uint64_t size, uint64_t *count,
                 struct problem *problem)
{
    size_t part = source->end - source->start < size ? source->end - source->start : size;

    memcpy(data, source->buffer + source->start, part);
    source->start += part;
    for (*count = part; *count < size && !source->at_end; *count += part)
        if (!read_once(source, (char *)data + *count, size - *count, &part, problem))
            return false;
    return true;
}

bool source_read_expected(struct source *source, void *data, uint64_t size, uint64_t *count,
                          struct problem *problem)
{
    return source_expect(source, size, count, problem) &&
           (*count < size || source_read(source, data, size, count, problem));
}

bool source_read_some(struct source *source, void *data, size_t size, size_t *count,
                      struct problem *problem)
{
    const size_t buffered = source->end - source->start;

    *count = buffered < size ? buffered : size;
    memcpy(data, source->buffer + source->start, *count);
    source->start += *count;
    return *count || source->at_end || read_once(source, data, size, count, problem);
}

bool source_seek(struct source *source, uint64_t offset)
{
    if (offset > (uint64_t)(INT64_MAX - source->origin) ||
        lseek(source->fd, source->origin + (off_t)offset, SEEK_SET) < 0)
        return false;
    source->start = source->end = 0;
    source->at_end = false;
    return true;
}

bool source_read_byte(struct source *source, int *byte, struct problem *problem)
{
    if (source->start == source->end && !source->at_end && !fill(source, problem))
        return false;
    *byte = source->start < source->end ? (unsigned char)source->buffer[source->start++] : -1;
    return true;
}

bool source_read_line(struct source *source, char *line, size_t capacity, size_t *length,
                      struct problem *problem)
{
    *length = 0;
    for (int byte = 0; *length + 1 < capacity && byte != '\n';) {
        if (!source_read_byte(source, &byte, problem))
            return false;
        if (byte < 0)
            break;
        line[(*length)++] = (char)byte;
    }
    line[*length] = '\0';
    return true;
}

uint64_t source_bytes_left(const struct source *source)
{
    const off_t offset = lseek(source->fd, 0, SEEK_CUR);
    const uint64_t position = (uint64_t)offset - (source->end - source->start);

    return offset < 0 || position > source->size ? 0 : source->size - position;
}

uint64_t source_bytes_waiting(const struct source *source)
{
    int in_pipe = 0;

    if (ioctl(source->fd, FIONREAD, &in_pipe) < 0 || in_pipe < 0)
        in_pipe = 0;
    return source->end - source->start + (uint64_t)in_pipe;
}
