/* A model's bundle, mapped in the supervisor. */
#ifndef DAEMON_SUPERVISOR_SESSION_MODEL_FILE_H
#define DAEMON_SUPERVISOR_SESSION_MODEL_FILE_H

#include "proto/model_bundle.h"

#include <stdbool.h>
#include <uv.h>

struct model_file {
    int fd;
    uint64_t size;
    void *bytes;
    struct bundle bundle;
    uv_work_t disposal;
};

/* Checks that a client's descriptor is a memfd that can no longer change, and gives its size. */
enum status model_file_inspect(int fd, uint64_t *size, struct error *error);

/* These two take as long as the file is large, so they must not run on the event loop. The first
 * maps `fd` and reads its bundle. The second ignores how the files are laid out. */
enum status model_file_read(struct model_file *file, struct error *error);
bool model_file_equals(const struct model_file *a, const struct model_file *b);

/* Frees a file from malloc, or NULL. Its pages go on a thread of the loop, unless that is NULL. */
void model_file_dispose(struct model_file *file, uv_loop_t *loop);

#endif
