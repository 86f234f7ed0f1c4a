#include "source.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool source_open(struct source *source, const char *path, struct problem *problem)
{
    const bool standard = strcmp(path, "-") == 0;
    struct stat file;

    *source = (struct source){.name = standard ? "standard input" : path};
    source->fd =
        standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (source->fd < 0 || fstat(source->fd, &file) < 0)
        return fail(problem, "cannot open %s: %s", source->name, strerror(errno));
    if (S_ISDIR(file.st_mode))
        return fail(problem, "%s is a directory: name the files in it", source->name);
    /* Files in /proc claim to be empty. */
    source->is_file = S_ISREG(file.st_mode) && file.st_size > 0;
    source->size = (uint64_t)file.st_size;
    return true;
}

void source_close(struct source *source)
{
    /* Nothing was written, so nothing can be lost. */
    if (source->fd >= 0)
        (void)close(source->fd);
    source->fd = -1;
}

static bool read_once(struct source *source, void *data, size_t size, size_t *count,
                      struct problem *problem)
{
    struct pollfd watched = {.fd = source->fd, .events = POLLIN};
    ssize_t got = 0;

    /* Standard input may have been left non-blocking by another program. */
    while ((got = read(source->fd, data, size)) < 0)
        if (errno != EINTR && (errno != EAGAIN || (poll(&watched, 1, -1) < 0 && errno != EINTR)))
            return fail(problem, "cannot read %s: %s", source->name, strerror(errno));
    source->at_end = got == 0;
    *count = (size_t)got;
    return true;
}

static bool fill(struct source *source, struct problem *problem)
{
    size_t count = 0;

    if (source->start == source->end)
        source->start = source->end = 0;
    bool ok = read_once(source, source->buffer + source->end, sizeof source->buffer - source->end,
                        &count, problem);
    source->end += count;
    return ok;
}

bool source_starts_with(struct source *source, const char *text, bool *matches,
                        struct problem *problem)
{
    const size_t length = strlen(text);

    while (source->end < length && !source->at_end)
        if (!fill(source, problem))
            return false;
    *matches = source->end >= length && memcmp(source->buffer, text, length) == 0;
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

bool source_read_line(struct source *source, char *line, size_t capacity, size_t *length,
                      struct problem *problem)
{
    *length = 0;
    while (*length + 1 < capacity && (*length == 0 || line[*length - 1] != '\n')) {
        if (source->start < source->end)
            line[(*length)++] = source->buffer[source->start++];
        else if (source->at_end)
            break;
        else if (!fill(source, problem))
            return false;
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

bool source_is_stalled(const struct source *source)
{
    struct pollfd watched = {.fd = source->fd, .events = POLLIN};

    return !source->is_file && !source->at_end && source->start == source->end &&
           poll(&watched, 1, 0) <= 0;
}
