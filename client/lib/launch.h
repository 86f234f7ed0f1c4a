/* Jobs that launch a kernel. Such a job points to a launch block, which holds the grid and the
 * arguments. One region has room for a block for each slot of the ring. */
#ifndef CLIENT_LIB_LAUNCH_H
#define CLIENT_LIB_LAUNCH_H

#include "client/lib/connection.h"

/* The arguments that a launch must copy through a staging region, and where they go. */
struct launch_plan {
    uint64_t outside; /* Bit N is set if argument N is memory that is in no region. */
    uint64_t bytes;   /* Those arguments need this much staging. */
    const struct region *staging;
    uint64_t offset;
};

/* Creates the region for launch blocks, unless the connection has it already. The caller holds
 * `open_lock`. */
enum status launch_reserve_blocks(cubatch *gpu, struct error *error);

/* Checks the launch, and sets the plan's `outside` and `bytes`. The caller holds the connection's
 * lock. */
enum status launch_check(const cubatch *gpu, const struct cubatch_launch *launch,
                         struct launch_plan *plan, struct error *error);

/* Copies the arguments to staging. If `back` is set, it copies the outputs from staging instead. */
void launch_copy(const struct cubatch_launch *launch, const struct launch_plan *plan, bool back);

/* Writes the block of the next free slot, and points `entry` to it. The caller holds the
 * connection's lock, and must push the job before it releases that. */
void launch_write(const cubatch *gpu, const struct cubatch_launch *launch,
                  const struct launch_plan *plan, struct ring_job *entry);

#endif
