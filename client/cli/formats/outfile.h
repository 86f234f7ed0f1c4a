/* An output file, or standard output. A file gets its name only when it is complete. */
#ifndef CLIENT_CLI_FORMATS_OUTFILE_H
#define CLIENT_CLI_FORMATS_OUTFILE_H

#include "client/cli/errors.h"

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

struct outfile {
    const char *path;
    int fd;
    uint64_t written; /* outfile_write has written this many bytes. */
    char temporary[PATH_MAX];
    bool is_standard;
    bool is_spooled; /* Standard output is collected in an unnamed file until the commit. */
    bool has_name;   /* A file exists under the name in `temporary`. */
};

/* The path "-" means standard output. Call outfile_close whether or not this succeeds. */
bool outfile_create(struct outfile *file, const char *path, bool will_rewind,
                    struct problem *problem);
bool outfile_write(struct outfile *file, const void *data, size_t size, struct problem *problem);

/* These two need a file that was created with `will_rewind`. Several threads may use them. */
bool outfile_write_at(const struct outfile *file, uint64_t offset, const void *data, size_t size,
                      struct problem *problem);
bool outfile_read_at(const struct outfile *file, uint64_t offset, void *data, size_t size,
                     struct problem *problem);

bool outfile_rewind(struct outfile *file, struct problem *problem);
bool outfile_commit(struct outfile *file, struct problem *problem);

/* Closes the file, and discards it if it was not committed. */
void outfile_close(struct outfile *file);

#endif
