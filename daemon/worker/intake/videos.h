/* Finds the packets in a client's ring, so that each is decoded before its job is taken. */
#ifndef DAEMON_WORKER_INTAKE_VIDEOS_H
#define DAEMON_WORKER_INTAKE_VIDEOS_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/ring_end.h"

/* Whether the ring's next job must wait for its frame. It starts whatever that needs. */
bool videos_hold_back(struct ring_end *ring, const struct resource_table *resources, uint32_t slot);

/* If the next job, which is held back, could wait for long, this takes it and parks it. Returns
 * whether it has. */
bool videos_park_next(struct ring_end *ring, const struct resource_table *resources, uint32_t slot);

/* Starts on the packets of the `waiting` jobs in the ring, as far as their videos have room. */
void videos_read_ahead(struct ring_end *ring, const struct resource_table *resources,
                       uint64_t waiting);

/* If a job that an earlier worker had taken is a video's, this parks it, and returns true. */
bool videos_park(struct ring_end *ring, const struct resource_table *resources,
                 struct journal_job job);

/* Gives back a parked job, whose frame has come. Returns false if there is none yet. */
bool videos_unpark(struct ring_end *ring, const struct resource_table *resources,
                   struct journal_job *job);

bool videos_have_parked(const struct ring_end *ring, uint32_t slot);

/* Whether a parked job names the handle. */
bool videos_need(const struct ring_end *ring, const struct resource_table *resources,
                 uint64_t handle);

#endif
