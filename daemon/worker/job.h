/* A job that has been checked, with the plan for its memory. Nothing in it is shared. */
#ifndef DAEMON_WORKER_JOB_H
#define DAEMON_WORKER_JOB_H

#include "daemon/handles.h"
#include "daemon/worker/pinner.h"
#include "kernels/pipeline.h"
#include "proto/ring.h"

#define DEVICE_ALIGNMENT 256U

struct open_pipeline {
    struct pipeline pipeline;
    uint32_t users; /* the handle, and each job */
};

/* Where a plane lies. */
struct place {
    struct region *region; /* NULL for an empty item */
    uint64_t offset;
    uint64_t pitch;
};

/* Light jobs have lanes of their own, so they never wait behind a copy. */
enum weight {
    WEIGHT_LIGHT,
    WEIGHT_HEAVY,
    WEIGHT_COUNT
};

struct job {
    struct job *next;
    struct client *client;
    struct open_pipeline *pipeline;
    uint32_t slot;
    enum weight weight;
    bool packed;   /* the input is one run of bytes */
    bool copy_in;  /* the first step reads a packed copy on the device */
    bool copy_out; /* the last step writes one */
    struct shape in;
    struct shape out;
    /* The input of step i is in scratch[i % 2], unless it is used in place. */
    uint64_t scratch[2];
    uint64_t moved_bytes;
    struct place output;
    struct place input[PLANES_MAX];
};

/* Checks a private copy of a ring entry against what its client owns, and plans the job.
 * Takes no references. */
enum status job_prepare(struct job *job, const struct ring_job *entry,
                        const struct handle_table *pipelines, const struct handle_table *regions,
                        struct error *error);

/* Keep, and give up, the job's pipeline and regions. */
void job_hold(struct job *job);
void job_release(struct job *job, struct pinner *pinner);

void open_pipeline_release(struct open_pipeline *pipeline);

/* What the job takes from its batch's device memory. */
static inline uint64_t job_device_bytes(const struct job *job)
{
    return job->scratch[0] + job->scratch[1] + job->pipeline->pipeline.op_bytes;
}

#endif
