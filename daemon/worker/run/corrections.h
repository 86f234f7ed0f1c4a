/* What measuring has shown about the time that one pipeline's steps and copies take. Each open
 * pipeline has its own, so no client's jobs can spoil the estimates for another's. */
#ifndef DAEMON_WORKER_RUN_CORRECTIONS_H
#define DAEMON_WORKER_RUN_CORRECTIONS_H

#include "proto/bounds.h"

#include <stdbool.h>

/* There is a correction for each of a pipeline's steps, and then this one. */
#define CORRECTION_OF_COPIES PIPELINE_STEPS_MAX

/* No factor is further from 1 than this, either way. Some time does not shrink with the work, such
 * as a launch's, and without a limit the worker would cut such work ever smaller. */
#define CORRECTION_MAX 64

struct corrections {
    bool is_due;          /* The pipeline's next batch should be measured. */
    uint64_t confirmed;   /* a bit for each factor that its last measurement agreed with */
    uint64_t since_ns;    /* the pipeline's device time since its last measurement */
    uint64_t interval_ns; /* how much of that makes the next one due */
    float factors[CORRECTION_OF_COPIES + 1];
    float excesses[CORRECTION_OF_COPIES + 1]; /* by how many times the last one was too slow */
};

void corrections_init(struct corrections *corrections);

/* Learns that some work took `ratio` times its estimate. `which` has a bit for each factor that
 * went into that estimate. Returns whether the estimate was about right. */
bool corrections_learn(struct corrections *corrections, uint64_t which, float ratio);

#endif
