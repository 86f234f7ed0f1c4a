/* Where the worker records each move of a slab, before it frees the source. */
#ifndef DAEMON_SUPERVISOR_RECOVERY_SLAB_MOVES_H
#define DAEMON_SUPERVISOR_RECOVERY_SLAB_MOVES_H

#include "proto/util/error.h"

#include <uv.h>

struct ledger {
    int fd;
    uv_poll_t poll;
};

/* `worker_end` is the caller's to close. */
enum status ledger_open(struct ledger *ledger, uv_loop_t *loop, int *worker_end,
                        struct error *error);

/* A move that has not been read is dropped: its worker never used the new place. */
void ledger_close(struct ledger *ledger);

#endif
