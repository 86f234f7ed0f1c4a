/* A pipeline's text, parsed into steps. */
#ifndef KERNELS_PIPELINE_PIPELINE_H
#define KERNELS_PIPELINE_PIPELINE_H

#include "kernels/steps/step.h"

struct step {
    enum step_id id;
    const struct step_kind *kind;
    void *parameters;
};

struct pipeline {
    unsigned step_count;
    unsigned partial_words; /* 0 unless it ends in a record */
    bool takes_second;      /* input, for one of its steps */
    unsigned second_step;   /* which that is */
    uint32_t kernel_steps;  /* a bit for each that is a user's kernel */
    bool keeps_state;       /* one of its steps does */
    bool is_costly;         /* likewise */
    bool streams;           /* every step does */
    uint64_t op_bytes;      /* that one job adds to a batch's table */
    struct step steps[PIPELINE_STEPS_MAX];
};

enum status pipeline_parse(struct pipeline *pipeline, const char *text, struct error *error);

/* Puts one step in place of each run that it can stand for. After a failure, only clear it. */
enum status pipeline_fuse(struct pipeline *pipeline, struct error *error);

/* Takes a zeroed pipeline, and one whose parse failed. */
void pipeline_clear(struct pipeline *pipeline);

/* Checks the steps against an input. shapes[0] is given; shapes[i + 1] is step i's output. */
enum status pipeline_shapes(const struct pipeline *pipeline,
                            struct shape shapes[PIPELINE_STEPS_MAX + 1], struct error *error);

/* What a step keeps for such an input. The steps' states lie one after another. */
static inline uint64_t step_state_bytes(const struct step *step, const struct shape *in)
{
    return round_up(step->kind->state_bytes * in->size, 256);
}

static inline const struct step_kind *pipeline_last_kind(const struct pipeline *pipeline)
{
    return pipeline->steps[pipeline->step_count - 1].kind;
}

#endif
