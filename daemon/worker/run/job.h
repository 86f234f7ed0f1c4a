/* A job that has been checked, with the plan for its memory. Nothing in it is shared. */
#ifndef DAEMON_WORKER_RUN_JOB_H
#define DAEMON_WORKER_RUN_JOB_H

#include "daemon/ipc/handles.h"
#include "daemon/worker/memory/program.h"
#include "daemon/worker/memory/region.h"
#include "kernels/pipeline/pipeline.h"
#include "proto/ring.h"

#include <stdlib.h>

#define DEVICE_ALIGNMENT 256U
/* Smaller pieces would cost more in calls than they move. */
#define PIECE_BYTES_MIN (128 * KIB)

/* A batch may have this much scratch for each byte that it may move, and a byte of scratch counts
 * for this much less. It keeps a batch short when memory is plenty. */
#define SCRATCH_FACTOR 32U

/* A kernel's handle stands for one too: no steps, and one program. */
struct open_pipeline {
    uint32_t users; /* the handle, and each job */
    uint64_t handle;
    /* Plain bytes up to this size are read in place, and make `small_result` with no memory
     * between. It is 0 for a pipeline that takes no such job. */
    uint64_t small_bytes;
    struct shape small_result;
    bool keeps_size;                  /* that result is as long as the input */
    struct region *state;             /* once it has had a frame, if it keeps any */
    struct region *larger_state;      /* for a frame that needs more, until its job ends */
    struct blocking_thread *blocking; /* for that */
    bool has_job;                     /* likewise */
    struct program *programs[PIPELINE_KERNELS_MAX]; /* of its kernel steps, in order */
    struct pipeline pipeline;                       /* a copy has no steps */
};

/* What one client's jobs may name. */
struct resource_table {
    struct handle_table pipelines;
    struct handle_table kernels;
    struct handle_table regions;
    struct handle_table buffers;
    struct handle_table slabs;
};

/* Where a plane lies. */
struct memory_ref {
    struct region *region;
    uint64_t offset;
    uint64_t pitch;
};

/* A light job needs no device memory. Such jobs have lanes of their own, so they never wait for
 * memory or behind a copy. So have jobs with a user's kernel, which may run for seconds. */
enum lane_class {
    LANE_LIGHT,
    LANE_HEAVY,
    LANE_USER,
    LANE_CLASSES
};

enum {
    SCRATCH_SECOND = 2,
    SCRATCH_PARTS
};

struct split;

/* What a launch has in place of shapes and steps. The arrays go by place. */
struct launch_job {
    struct launch_header shape;
    bool in_place; /* it changes what it reads, and so is never run again */
    struct memory_ref refs[KERNEL_ARGUMENTS_MAX];
    uint64_t written[KERNEL_ARGUMENTS_MAX]; /* a buffer's handle, or 0 */
    uint16_t offsets[KERNEL_ARGUMENTS_MAX]; /* of its pointer in the parameters */
    uint8_t parameters[];
};

struct job {
    struct job *next;
    struct client *client;
    struct open_pipeline *pipeline; /* NULL only if job_prepare found none */
    uint32_t slot;
    uint32_t partial_at;  /* words into its batch's partial records */
    uint32_t deadline_ms; /* as in the ring */
    uint32_t time_limit_ms;
    uint64_t queued_ns;
    struct launch_job *launch; /* owned, if it is one */
    uint64_t written;          /* the handle of its output's buffer, or 0 */
    uint64_t discount;         /* of its bytes, for those that are resident */
    uint8_t cost_factor;       /* of each KiB of its work, by its client's priority */
    uint8_t flags;
    uint8_t lane_class;
    uint8_t planes; /* of the input, in `places`; 0 if it is empty */
    uint8_t ref_count;
    bool uses_device; /* memory: scratch or slabs */
    bool started;     /* in part, or in an earlier worker */
    bool suspect;
    bool is_small; /* plain bytes, as its pipeline's `small_bytes` allows */
    bool has_second;
    bool packed;   /* the input is one run of bytes */
    bool copy_in;  /* the first step reads a packed copy on the device */
    bool copy_out; /* the last step writes one */
    /* The input of step i is in scratch[i % 2], unless it is used in place. */
    uint64_t scratch[SCRATCH_PARTS];
    struct shape in;
    struct shape out;
    struct memory_ref refs[PLANES_MAX + 3]; /* the input's, second input's, state's, output's */
    /* Not a light job's. */
    uint64_t second_size;
    uint64_t state_bytes;  /* of one copy */
    uint64_t frame;        /* its input's size and format, which a state must share */
    uint8_t state_copy;    /* that it writes */
    bool follows;          /* it reads the other */
    uint32_t piece_factor; /* scratch for each byte of a piece, or 0 if it cannot be cut */
    struct split *split;   /* once it has been */
    uint64_t waiting_ns;   /* since when it has gone without memory, or 0 */
};

/* Starts with one user, and no programs. A NULL `text` is for a kernel's handle. */
enum status open_pipeline_create(const char *text, uint64_t handle, struct open_pipeline **created,
                                 struct error *error);
void open_pipeline_release(struct open_pipeline *pipeline);

/* Checks a private copy of a ring entry against what its client owns, and plans the job.
 * Takes no references. The caller frees the job's `launch`, also after a failure. */
enum status job_prepare(struct job *job, const struct ring_job *entry,
                        const struct resource_table *resources, struct error *error);

/* Plans a job that is never run: an item of this shape, packed in pinned regions. */
enum status job_dry_run(struct job *job, struct open_pipeline *pipeline, const struct shape *in,
                        struct error *error);

/* The job's work on `size` bytes of its input from `offset`. */
struct job job_piece(const struct job *job, uint64_t offset, uint64_t size);

static inline const struct memory_ref *job_refs(const struct job *job)
{
    return job->launch ? job->launch->refs : job->refs;
}

static inline bool job_is_in_place(const struct job *job)
{
    return job->launch && job->launch->in_place;
}

/* Keep, and give up, the job's pipeline and regions. */
static inline void job_hold(struct job *job)
{
    const struct memory_ref *refs = job_refs(job);

    job->pipeline->users++;
    for (unsigned i = 0; i < job->ref_count; i++)
        refs[i].region->users++;
}

static inline void job_release(struct job *job, struct blocking_thread *blocking)
{
    const struct memory_ref *refs = job_refs(job);

    for (unsigned i = 0; i < job->ref_count; i++)
        region_release(blocking, refs[i].region);
    open_pipeline_release(job->pipeline);
    if (job->launch)
        free(job->launch);
}

/* Of a job whose output has a size. */
static inline const struct memory_ref *job_output(const struct job *job)
{
    return &job->refs[job->ref_count - 1];
}

/* For a copy. A slab's is good only while the job is in a batch. */
static inline uint8_t *ref_address(const struct memory_ref *place)
{
    return (place->region->is_slab ? place->region->device : place->region->host) + place->offset;
}

/* As bytes over the link, or as many as would take as long. */
static inline uint64_t job_moved_bytes(const struct job *job)
{
    return job->in.size + job->out.size - job->discount;
}

static inline uint64_t job_scratch_bytes(const struct job *job)
{
    return job->scratch[0] + job->scratch[1] + job->scratch[SCRATCH_SECOND];
}

/* The least scratch that a job can run in, unless it is light. */
static inline uint64_t job_least_bytes(const struct job *job)
{
    return job->piece_factor ? job->piece_factor * PIECE_BYTES_MIN : job_scratch_bytes(job);
}

#endif
