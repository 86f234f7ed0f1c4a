/* A batch: jobs of any clients and pipelines, turned into copies and launches on one lane.
 *
 * All uploads come first. Then, for the first step of every job, there is one launch for each kind
 * of step; then the same for the second steps, and so on. All downloads come last.
 */
#ifndef DAEMON_WORKER_RUN_BATCH_H
#define DAEMON_WORKER_RUN_BATCH_H

#include "daemon/ipc/inflight.h"
#include "daemon/worker/run/job.h"

#include <string.h>

#define BATCH_TABLE_BYTES (768 * KIB)
#define BATCH_PARTIAL_WORDS (96 * KIB)

struct batch {
    struct job *jobs[BATCH_JOBS_MAX];
    uint32_t job_count;
    uint32_t jobs_max;
    uint32_t depth; /* steps of the longest pipeline */
    bool shared;    /* between clients */
    uint64_t table_bytes;
    uint64_t scratch_bytes;
    uint32_t partial_words;
    uint64_t moved_bytes;
    uint64_t queued_ns; /* of its jobs, added up; it may wrap */
    uint32_t op_counts[PIPELINE_STEPS_MAX][STEP_COUNT];
    /* Pinned: the partial records, then the table of ops. */
    uint8_t *host;
    uint8_t *host_on_device;
    uint8_t *device_table; /* outside the budget, so that a light job never waits for memory */
};

enum status batch_create(struct batch *batch, struct backend *backend, struct error *error);
enum status batch_destroy(struct batch *batch, struct backend *backend, struct error *error);

void batch_reset(struct batch *batch, uint32_t jobs_max);

/* An empty batch has room for any job. */
static inline bool batch_has_room(const struct batch *batch, const struct job *job,
                                  uint64_t moved_max)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;

    return batch->job_count == 0 ||
           (batch->job_count < batch->jobs_max &&
            batch->table_bytes + pipeline->op_bytes <= BATCH_TABLE_BYTES &&
            batch->partial_words + pipeline->partial_words <= BATCH_PARTIAL_WORDS &&
            batch->moved_bytes + job_moved_bytes(job) <= moved_max);
}

/* Jobs with users' kernels share a batch only if they have the same ones at the same steps, so
 * that a kernel that hangs holds up no other. A launch shares with none. */
static inline bool batch_suits(const struct batch *batch, const struct job *job)
{
    const struct job *first = batch->job_count ? batch->jobs[0] : NULL;

    return !first ||
           (!first->launch && !job->launch &&
            first->pipeline->pipeline.kernel_steps == job->pipeline->pipeline.kernel_steps &&
            memcmp(first->pipeline->programs, job->pipeline->programs,
                   sizeof job->pipeline->programs) == 0);
}

/* How many such jobs batch_has_room allows. */
uint64_t batch_capacity(const struct job *job, uint64_t moved_max);

static inline void batch_add(struct batch *batch, struct job *job)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;

    batch->jobs[batch->job_count++] = job;
    batch->shared |= job->client != batch->jobs[0]->client;
    batch->table_bytes += pipeline->op_bytes;
    batch->scratch_bytes += job_scratch_bytes(job);
    job->partial_at = batch->partial_words;
    batch->partial_words += pipeline->partial_words;
    batch->moved_bytes += job_moved_bytes(job);
    batch->queued_ns += job->queued_ns;
    if (pipeline->step_count > batch->depth)
        batch->depth = pipeline->step_count;
    for (unsigned i = 0; i < pipeline->step_count; i++)
        batch->op_counts[i][pipeline->steps[i].id]++;
}

/* Puts the work on a lane, and counts its launches. `arena` has `scratch_bytes`. After a failure
 * part of the work may be running. */
enum status batch_enqueue(struct batch *batch, struct backend *backend, unsigned lane,
                          uint8_t *arena, uint64_t *launch_count, struct error *error);

static inline const uint64_t *batch_partial(const struct batch *batch, const struct job *job)
{
    return (const uint64_t *)(const void *)batch->host + job->partial_at;
}

#endif
