/* A batch: jobs of any clients and pipelines, turned into copies and launches on one lane.
 *
 * All uploads come first. Then, for the first step of every job, there is one launch for each kind
 * of step; then the same for the second steps, and so on. All downloads come last.
 */
#ifndef DAEMON_WORKER_BATCH_H
#define DAEMON_WORKER_BATCH_H

#include "daemon/worker/job.h"

#define BATCH_JOBS_MAX 4096U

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
bool batch_has_room(const struct batch *batch, const struct job *job);
void batch_add(struct batch *batch, struct job *job);

/* Puts the work on a lane, and counts its launches. `arena` has `device_bytes`. After a failure
 * part of the work may be running. */
enum status batch_enqueue(struct batch *batch, struct backend *backend, unsigned lane,
                          uint8_t *arena, uint64_t *launch_count, struct error *error);

static inline const uint64_t *batch_record(const struct batch *batch, uint32_t index)
{
    return (const uint64_t *)(const void *)batch->host + (size_t)index * RECORD_WORDS;
}

#endif
