/* A job whose plan needs a trial run of a model stays in its ring until that trial is done. */
#ifndef DAEMON_WORKER_INTAKE_JOB_TRIAL_H
#define DAEMON_WORKER_INTAKE_JOB_TRIAL_H

#include "daemon/worker/run/ring_end.h"

/* Each client has one. It starts as zeros, except for the first two members. */
struct job_trial {
    struct models *models;
    void (*on_done)(struct job_trial *trial);
    struct model *model; /* NULL unless a trial is awaited */
    struct model_request request;
    /* The rest is about the job at this position in the ring, which may need several. */
    uint64_t position;
    uint32_t count;
    struct error error;
};

/* Asks for the trial that the ring's next job needs. It fails if that job must. */
enum status job_trial_start(struct job_trial *trial, const struct ring_end *ring,
                            struct error *error);

/* Stops waiting for the trial, if there is one. */
void job_trial_cancel(struct job_trial *trial);

#endif
