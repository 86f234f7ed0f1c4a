/* A batch: jobs of any clients and pipelines, turned into copies and launches on one lane.
 *
 * All uploads come first. Then, for the first step of every job, there is one launch for each kind
 * of step; then the same for the second steps, and so on. All downloads come last.
 */
#ifndef DAEMON_WORKER_BATCH_H
#define DAEMON_WORKER_BATCH_H

#include "daemon/worker/job.h"

#define BATCH_JOBS_MAX 4096U
#define BATCH_TABLE_BYTES (768 * KIB)

struct batch {
    struct job *jobs[BATCH_JOBS_MAX];
    uint32_t job_count;
    uint32_t depth; /* steps of the longest pipeline */
    bool shared;    /* between clients */
    uint64_t table_bytes;
    uint64_t device_bytes; /* the jobs' scratch, and a copy of the table */
    uint64_t moved_bytes;
    uint32_t op_counts[PIPELINE_STEPS_MAX][STEP_COUNT];
    /* Pinned: a record for each job, then the table of ops. */
    uint8_t *host;
    uint8_t *host_on_device;
};

enum status batch_create(struct batch *batch, struct backend *backend, struct error *error);
enum status batch_destroy(struct batch *batch, struct backend *backend, struct error *error);

void batch_reset(struct batch *batch);

static inline bool batch_has_room(const struct batch *batch, const struct job *job)
{
    return batch->job_count < BATCH_JOBS_MAX &&
           batch->table_bytes + job->pipeline->pipeline.op_bytes <= BATCH_TABLE_BYTES;
}

static inline void batch_add(struct batch *batch, struct job *job)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;

    batch->jobs[batch->job_count++] = job;
    batch->shared |= job->client != batch->jobs[0]->client;
    batch->table_bytes += pipeline->op_bytes;
    batch->device_bytes += job_device_bytes(job);
    batch->moved_bytes += job_moved_bytes(job);
    if (pipeline->step_count > batch->depth)
        batch->depth = pipeline->step_count;
    for (unsigned i = 0; i < pipeline->step_count; i++)
        batch->op_counts[i][pipeline->steps[i].id]++;
}

/* Puts the work on a lane, and counts its launches. `arena` has `device_bytes`. After a failure
 * part of the work may be running. */
enum status batch_enqueue(struct batch *batch, struct backend *backend, unsigned lane,
                          uint8_t *arena, uint64_t *launch_count, struct error *error);

static inline const uint64_t *batch_record(const struct batch *batch, uint32_t index)
{
    return (const uint64_t *)(const void *)batch->host + (size_t)index * RECORD_WORDS;
}

#endif
