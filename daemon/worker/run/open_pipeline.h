/* A pipeline that a client has opened, with its plans and its state. */
#ifndef DAEMON_WORKER_RUN_OPEN_PIPELINE_H
#define DAEMON_WORKER_RUN_OPEN_PIPELINE_H

#include "daemon/worker/memory/model.h"
#include "daemon/worker/memory/program.h"
#include "daemon/worker/memory/region.h"
#include "daemon/worker/run/corrections.h"
#include "daemon/worker/run/video.h"
#include "kernels/pipeline/plan_cache.h"

struct open_pipeline {
    uint32_t users;       /* one for the handle, and one for each job */
    bool frame_in_flight; /* A pipeline with state runs one job at a time. */
    bool model_failed;    /* A model failed on its last job, so its next batches with no other. */
    uint64_t handle;
    struct plan_cache plans;
    struct job_template *job_template; /* or NULL */
    struct corrections corrections;
    struct region *state;        /* NULL until it has had a frame */
    struct region *larger_state; /* for a frame that needs more room, until its job ends */
    struct program *programs[PIPELINE_KERNELS_MAX]; /* of its kernel steps, in order */
    struct video *video;                            /* NULL unless it has decode=CODEC */
    struct models *all_models;
    struct model *models[PIPELINE_MODELS_MAX]; /* as the pipeline numbers them */
    struct pipeline pipeline;
};

/* It starts with one user, and no programs. */
enum status open_pipeline_create(const char *text, uint64_t handle, struct open_pipeline **created,
                                 struct error *error);

/* Gives the pipeline the model for its name of that index, and adds a user to the model. */
void open_pipeline_set_model(struct open_pipeline *open, unsigned index, struct models *all,
                             struct model *model);

void open_pipeline_destroy(struct open_pipeline *open);

static inline void open_pipeline_release(struct open_pipeline *open)
{
    if (--open->users == 0)
        open_pipeline_destroy(open);
}

#endif
