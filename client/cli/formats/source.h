/* A file or pipe, read through a small buffer that large reads go round. */
#ifndef CLIENT_CLI_FORMATS_SOURCE_H
#define CLIENT_CLI_FORMATS_SOURCE_H

#include "client/cli/errors.h"

#include <stddef.h>
#include <stdint.h>

struct source {
    const char *name; /* for messages */
    int fd;
    bool is_file;  /* a regular one */
    uint64_t size; /* of a regular file */
    bool at_end;
    /* Called, unless it is NULL, before a read that would have to wait. */
    bool (*on_stall)(void *listener, struct problem *problem);
    void *listener;
    uint64_t proven; /* the most that source_expect has found in a pipe */
    size_t start;
    size_t end;
    size_t capacity;
    char *buffer;
};

/* "-" is standard input. Call source_close whether or not these succeed; the second takes `fd`. */
bool source_open(struct source *source, const char *path, struct problem *problem);
bool source_adopt(struct source *source, const char *name, int fd, struct problem *problem);
void source_close(struct source *source);

/* Looks at what comes next, and reads no further than it must to tell. */
bool source_starts_with(struct source *source, const char *text, bool *matches,
                        struct problem *problem);

/* Whether a header's claim of `size` bytes deserves that much memory. If not, `available` is less,
 * and is all that there is. A pipe must first deliver a very large claim. */
bool source_expect(struct source *source, uint64_t size, uint64_t *available,
                   struct problem *problem);

/* `count` is less than `size` only at the end. The second leaves `data` alone if source_expect
 * does not believe the size, so it need not have room then. */
bool source_read(struct source *source, void *data, uint64_t size, uint64_t *count,
                 struct problem *problem);
bool source_read_expected(struct source *source, void *data, uint64_t size, uint64_t *count,
                          struct problem *problem);

/* `byte` is -1 at the end. */
bool source_read_byte(struct source *source, int *byte, struct problem *problem);

/* Reads through the next newline, or until `line` is full or the source ends. Adds a NUL. */
bool source_read_line(struct source *source, char *line, size_t capacity, size_t *length,
                      struct problem *problem);

/* Of a regular file, by the size that it had when it was opened. */
uint64_t source_bytes_left(const struct source *source);

#endif
