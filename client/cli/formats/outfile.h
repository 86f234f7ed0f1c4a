/* An output file, or standard output. A file gets its name only when it is complete. */
#ifndef CLIENT_CLI_FORMATS_OUTFILE_H
#define CLIENT_CLI_FORMATS_OUTFILE_H

#include "client/cli/errors.h"

#include <limits.h>
#include <stddef.h>

struct outfile {
    const char *path;
    int fd;
    char temporary[PATH_MAX];
    bool is_standard;
    bool is_spooled; /* Standard output is collected in an unnamed file until the commit. */
    bool has_name;   /* A file exists under the name in `temporary`. */
};

/* The path "-" means standard output. Call outfile_close whether or not this succeeds. */
bool outfile_create(struct outfile *file, const char *path, bool will_rewind,
                    struct problem *problem);
bool outfile_write(struct outfile *file, const void *data, size_t size, struct problem *problem);
bool outfile_rewind(struct outfile *file, struct problem *problem);
bool outfile_commit(struct outfile *file, struct problem *problem);

/* Closes the file, and discards it if it was not committed. */
void outfile_close(struct outfile *file);

#endif
