/* Finds the packets in a client's ring, so that each is decoded before its job is taken. */
#ifndef DAEMON_WORKER_INTAKE_VIDEOS_H
#define DAEMON_WORKER_INTAKE_VIDEOS_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/ring_end.h"

/* Whether the ring's next job must wait for its frame. It starts whatever that needs. */
bool videos_hold_back(struct ring_end *ring, const struct resource_table *resources, uint32_t slot);

/* Starts on the packets of the `waiting` jobs in the ring, as far as their videos have room. */
void videos_read_ahead(struct ring_end *ring, const struct resource_table *resources,
                       uint64_t waiting);

/* If a job that an earlier worker had taken is a video's, this keeps it, and returns true. */
bool videos_keep_resumed(struct ring_end *ring, const struct resource_table *resources,
                         struct journal_job job);

/* Gives back such a job, whose frame has come. Returns false if there is none yet. */
bool videos_take_resumed(struct ring_end *ring, const struct resource_table *resources,
                         struct journal_job *job);

#endif
