/* One job of a blocking call. Its memory that is in no region is copied to a staging region before
 * it runs, and its results are copied back afterwards. */
#ifndef CLIENT_LIB_STAGED_JOB_H
#define CLIENT_LIB_STAGED_JOB_H

#include "client/lib/extension.h"
#include "client/lib/launch.h"

struct staged_job {
    struct ring_job entry;
    struct launch_plan launch;
    bool has_block;    /* The job needs an extension block, and `extension` is in use. */
    bool results_vary; /* Each of its items then has a row of layouts. */
    struct encoded_extension extension;
};

/* Encodes and checks the job, and counts the bytes of staging that it needs. The caller holds the
 * connection's lock, and calls staged_job_clear afterwards even if this fails. */
enum status staged_job_plan(const cubatch *gpu, cubatch_pipeline *pipeline,
                            const struct cubatch_job *job, struct staged_job *staged,
                            uint64_t *bytes, struct error *error);

/* Copies the job's inputs to the staging region at `offset`, and returns the offset for the next
 * job. */
uint64_t staged_job_copy_in(const struct cubatch_job *job, struct staged_job *staged,
                            const struct region *staging, uint64_t offset);

/* Copies out the results and layouts of a job that has succeeded. It writes only the results'
 * bytes, so the program's padding is not changed. */
void staged_job_copy_out(const struct cubatch_job *job, const struct staged_job *staged,
                         const struct region *staging, const struct cubatch_result *result);

void staged_job_clear(struct staged_job *staged);

#endif
