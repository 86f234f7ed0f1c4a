/* A file or pipe, read through a small buffer that large reads go round. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include "common.h"

#include <stdint.h>

struct source {
    const char *name; /* for messages */
    int fd;
    bool is_file;  /* a regular one */
    uint64_t size; /* of a regular file */
    bool at_end;
    size_t start;
    size_t end;
    char buffer[4096];
};

/* "-" is standard input. */
bool source_open(struct source *source, const char *path, struct problem *problem);
void source_close(struct source *source);

/* Looks at the start of a source that nothing has been read from. */
bool source_starts_with(struct source *source, const char *text, bool *matches,
                        struct problem *problem);

/* `count` is less than `size` only at the end. */
bool source_read(struct source *source, void *data, uint64_t size, uint64_t *count,
                 struct problem *problem);

/* Reads through the next newline, or until `line` is full or the source ends. Adds a NUL. */
bool source_read_line(struct source *source, char *line, size_t capacity, size_t *length,
                      struct problem *problem);

/* Of a regular file, by the size that it had when it was opened. */
uint64_t source_bytes_left(const struct source *source);

/* Whether a read would have to wait for its first byte. */
bool source_is_stalled(const struct source *source);

#endif
