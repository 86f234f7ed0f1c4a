/* Where the worker records each move of a slab, before it frees the source. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_SLAB_MOVES_H
#define DAEMON_SUPERVISOR_RECOVERY_SLAB_MOVES_H

#include "proto/util/error.h"

#include <uv.h>

struct slab_moves {
    int fd;
    uv_poll_t poll;
};

/* `worker_end` is the caller's to close. */
enum status slab_moves_open(struct slab_moves *slab_moves, uv_loop_t *loop, int *worker_end,
                            struct error *error);

/* A move that has not been read is dropped: its worker never used the new place. */
void slab_moves_close(struct slab_moves *slab_moves);

#endif
