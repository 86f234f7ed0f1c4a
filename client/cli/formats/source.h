/* Reads a file or a pipe through a small buffer. Large reads bypass the buffer. */
#ifndef CLIENT_CLI_FORMATS_SOURCE_H
#define CLIENT_CLI_FORMATS_SOURCE_H

#include "client/cli/errors.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

struct source {
    const char *name; /* Messages use this name. */
    int fd;
    /* Unless this is NULL, the source has no descriptor, and only a demuxer can read it. */
    const char *url;
    uint32_t timeout_ms; /* A URL may be silent for this long. */
    bool is_hopeless;    /* It has failed in a way that no later try would mend. */
    bool is_file;        /* The source is a regular file. */
    uint64_t size;       /* This is valid only for a regular file. */
    off_t origin;        /* Reading began at this offset. It is -1 if the source cannot seek. */
    struct timespec modified;
    bool at_end;
    /* Unless this is NULL, it is called before a read that would block. */
    bool (*on_stall)(void *stall_context, struct problem *problem);
    void *stall_context;
    uint64_t verified_bytes; /* This is the largest size that source_expect has found in a pipe. */
    size_t start;
    size_t end;
    size_t capacity;
    char *buffer;
};

/* In all of these, the path "-" means standard input. */
const char *source_name(const char *path);

/* Returns whether the path is a pipe, a terminal or the like, whose data may never come. */
bool source_may_stall(const char *path);

/* Returns a descriptor, or -1 with errno set. It does not wait for a named pipe's writer. */
int source_open_descriptor(const char *path);

/* source_adopt takes ownership of `fd`. Call source_close
 * whether or not these succeed. */
bool source_open(struct source *source, const char *path, struct problem *problem);
bool source_adopt(struct source *source, const char *name, int fd, struct problem *problem);
void source_close(struct source *source);

/* Goes back to where reading began. It is for a regular file, and fails if that has changed. */
bool source_rewind(struct source *source, struct problem *problem);

/* Compares the next bytes with `text` without consuming them. It reads no more than it needs to
 * decide. */
bool source_starts_with(struct source *source, const char *text, bool *matches,
                        struct problem *problem);

/* Reads until the buffer has `size` unread bytes, or the source ends. It consumes nothing. */
bool source_peek(struct source *source, uint64_t size, struct problem *problem);

/* Checks a header's claim that `size` bytes follow, before memory is allocated for them. If the
 * claim is false, `available` is less than `size`, and is all that there is. A pipe is trusted for
 * a small claim, but it must deliver a very large one into the buffer first. */
bool source_expect(struct source *source, uint64_t size, uint64_t *available,
                   struct problem *problem);

/* `count` is less than `size` only at the end of the source. source_read_expected does not touch
 * `data` if source_expect rejects the size, so `data` need not have room in that case. */
bool source_read(struct source *source, void *data, uint64_t size, uint64_t *count,
                 struct problem *problem);
bool source_read_expected(struct source *source, void *data, uint64_t size, uint64_t *count,
                          struct problem *problem);

/* Reads what has come, and waits only if nothing has. `count` is 0 at the end of the source. */
bool source_read_some(struct source *source, void *data, size_t size, size_t *count,
                      struct problem *problem);

/* Moves in a regular file. The offset counts from where reading began. */
bool source_seek(struct source *source, uint64_t offset);

/* `byte` is -1 at the end of the source. */
bool source_read_byte(struct source *source, int *byte, struct problem *problem);

/* Reads up to and including the next newline, or until `line` is full or the source ends. It adds a
 * NUL. */
bool source_read_line(struct source *source, char *line, size_t capacity, size_t *length,
                      struct problem *problem);

/* Returns the unread bytes of a regular file, by the size that it had when it was opened. */
uint64_t source_bytes_left(const struct source *source);

/* Returns how many bytes a pipe can give without blocking. The answer may be too small. */
uint64_t source_bytes_waiting(const struct source *source);

#endif
