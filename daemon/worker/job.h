/* A job that has been checked, with the plan for its memory. Nothing in it is shared. */
#ifndef DAEMON_WORKER_JOB_H
#define DAEMON_WORKER_JOB_H

#include "daemon/handles.h"
#include "daemon/worker/pinner.h"
#include "kernels/pipeline.h"
#include "proto/ring.h"

#define DEVICE_ALIGNMENT 256U

struct open_pipeline {
    uint32_t users; /* the handle, and each job */
    /* Plain bytes up to this size are read in place, and make `record` with no memory between.
     * It is 0 for a pipeline that takes no such job. */
    uint64_t small_bytes;
    struct shape record;
    struct pipeline pipeline;
};

/* Where a plane lies. */
struct place {
    struct region *region;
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
    uint8_t weight;
    uint8_t planes; /* of the input, in `places`; 0 if it is empty */
    uint8_t place_count;
    bool packed;   /* the input is one run of bytes */
    bool copy_in;  /* the first step reads a packed copy on the device */
    bool copy_out; /* the last step writes one */
    /* The input of step i is in scratch[i % 2], unless it is used in place. */
    uint64_t scratch[2];
    struct shape in;
    struct shape out;
    struct place places[PLANES_MAX + 1]; /* the input's, then the output's unless it is a record */
};

/* Starts with one user. */
enum status open_pipeline_create(const char *text, struct open_pipeline **created,
                                 struct error *error);
void open_pipeline_release(struct open_pipeline *pipeline);

/* Checks a private copy of a ring entry against what its client owns, and plans the job.
 * Takes no references. */
enum status job_prepare(struct job *job, const struct ring_job *entry,
                        const struct handle_table *pipelines, const struct handle_table *regions,
                        struct error *error);

/* Keep, and give up, the job's pipeline and regions. */
static inline void job_hold(struct job *job)
{
    job->pipeline->users++;
    for (unsigned i = 0; i < job->place_count; i++)
        job->places[i].region->users++;
}

static inline void job_release(struct job *job, struct pinner *pinner)
{
    for (unsigned i = 0; i < job->place_count; i++)
        region_release(pinner, job->places[i].region);
    open_pipeline_release(job->pipeline);
}

static inline uint64_t job_moved_bytes(const struct job *job)
{
    return job->in.size + job->out.size;
}

/* What the job takes from its batch's device memory. */
static inline uint64_t job_device_bytes(const struct job *job)
{
    return job->scratch[0] + job->scratch[1] + job->pipeline->pipeline.op_bytes;
}

#endif
