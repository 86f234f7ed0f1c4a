/* The slabs in which a pipeline keeps its state from one frame to the next.
 *
 * The worker decides the size of the state, because that depends on the frames. A frame that needs
 * a larger slab gets a second one, and the worker drops one of the two when the frame's job ends.
 * The two are told apart by their sizes.
 */
#ifndef DAEMON_SUPERVISOR_SESSION_PIPELINE_STATE_H
#define DAEMON_SUPERVISOR_SESSION_PIPELINE_STATE_H

#include "daemon/supervisor/session/slabs.h"

/* A zeroed struct has no slabs. */
struct pipeline_state {
    struct slab *slab;
    struct slab *second; /* It is set only while a frame that needs a larger slab is unfinished. */
};

/* Records that the worker has made, moved or dropped one of the slabs. It takes `fd`. */
enum status pipeline_state_record_move(struct pipeline_state *state, struct slabs *slabs,
                                       const struct slab_info *moved, int fd, struct error *error);

/* Frees each slab that does not have this size. A size of 0 frees both. */
void pipeline_state_keep_only(struct pipeline_state *state, struct slabs *slabs, uint64_t size);

#endif
