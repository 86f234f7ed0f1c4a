/* The job of one `run` request, and where its parts lie in one region. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_INLINE_JOB_H
#define DAEMON_SUPERVISOR_COMMANDS_INLINE_JOB_H

#include "daemon/supervisor/commands/caller.h"
#include "daemon/supervisor/commands/items.h"
#include "kernels/pipeline/plan.h"

#define RUN_KEYS                                                                                   \
    "pipeline", "handle", ITEM_KEYS, "stack", "data", "second", "first_frame", "priority", "seed", \
        "seed_index"

/* All zeros is no job. */
struct inline_job {
    struct pipeline pipeline;
    struct plan *plan; /* for the first item; it gives the shapes of the results */
    struct item item;
    uint8_t flags;
    uint32_t priority;
    bool has_seed;
    struct seed seed;
    /* These have no region until the job is submitted. */
    struct ring_span input;
    struct ring_span second;
    struct ring_span outputs[PIPELINE_RESULTS_MAX];
    struct ring_span layouts; /* It is empty unless the results vary. */
    struct ring_span block;
    bool has_second;
    uint64_t bytes; /* that the region needs */
};

/* Checks a request against the pipeline `text`. `opened` is as for pipeline_models_find. Call
 * inline_job_clear even if this fails. */
enum status inline_job_read(struct inline_job *job, const cJSON *request, const char *text,
                            const struct model_holds *opened, struct caller *caller,
                            struct error *error);
void inline_job_clear(struct inline_job *job);

/* Decodes the request's data into the region's memory. */
enum status inline_job_fill(const struct inline_job *job, const cJSON *request, uint8_t *memory,
                            struct error *error);

/* Writes any extension block, and returns the job's ring entry. */
struct ring_job inline_job_encode(const struct inline_job *job, uint64_t pipeline, uint64_t region,
                                  uint8_t *memory);

/* The reply for a job that has succeeded, or NULL if memory runs out. */
cJSON *inline_job_reply(const struct inline_job *job, const uint8_t *memory);

#endif
