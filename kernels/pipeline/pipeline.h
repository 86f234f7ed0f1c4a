/* A pipeline's text, parsed into steps over numbered values. It says nothing yet about shapes or
 * memory: plan.h adds those for one kind of input. */
#ifndef KERNELS_PIPELINE_PIPELINE_H
#define KERNELS_PIPELINE_PIPELINE_H

#include "kernels/steps/model/trials.h"
#include "kernels/steps/step.h"

/* Step i makes the value VALUE_OF_STEP + i. */
enum {
    VALUE_INPUT,
    VALUE_SECOND,
    VALUE_OF_STEP,
    VALUES_MAX = VALUE_OF_STEP + PIPELINE_STEPS_MAX
};

struct step {
    const struct step_kind *kind;
    enum step_id id;
    uint8_t input;         /* the value that it reads */
    uint8_t model;         /* for a step that runs one, its index in the pipeline's models */
    uint16_t first_option; /* in the pipeline's options */
    uint32_t gates;        /* It is skipped unless all of these are open. */
};

struct pipeline_result {
    const char *name; /* NULL for a pipeline's only result, if that has no label */
    uint8_t value;
    uint32_t gates; /* It is null unless all of these are open. */
};

struct pipeline_parameter {
    const char *name;
    bool shapes_results; /* Its value can change the size of a result. */
};

struct pipeline_model {
    const char *name;
    const struct model_facts *facts; /* Whoever parses the pipeline sets this, before any plan. */
};

/* All zeros is an empty pipeline. */
struct pipeline {
    bool takes_second;     /* One of its steps takes a second input. */
    bool makes_record;     /* One of its results is a record. */
    bool fits_ring_result; /* Its only result is a record that a ring_result can hold. */
    bool keeps_state;
    bool uses_engine;
    bool decodes;          /* The job's input is an image file. */
    bool streams;          /* Every step does. */
    uint32_t kernel_steps; /* a bit for each step that is a user's kernel */
    uint32_t random_steps; /* a bit for each step that draws from the job's seed */
    uint32_t gates;        /* a bit for each step whose record `when` names; see gates.h */
    bool results_vary;     /* An item's results may be null, or have sizes of their own. */

    unsigned video_step; /* the index of its decode=CODEC, plus 1; or 0 */
    unsigned step_count;
    unsigned result_count;
    unsigned parameter_count;
    unsigned option_count;
    unsigned model_steps;
    unsigned model_count;
    struct pipeline_model models[PIPELINE_MODELS_MAX];    /* Each name is there once. */
    struct pipeline_result results[PIPELINE_RESULTS_MAX]; /* in the order of the text */
    struct step steps[PIPELINE_STEPS_MAX]; /* Each comes after the step whose value it reads. */
    struct pipeline_parameter parameters[PIPELINE_PARAMETERS_MAX];
    struct option_value *options; /* The options of a chain's steps lie one after another. */
    char *text;                   /* a copy, cut into the names above */
};

/* After a failure the pipeline is empty. */
enum status pipeline_parse(struct pipeline *pipeline, const char *text, struct error *error);
void pipeline_clear(struct pipeline *pipeline);

/* The kernel that such a step names. */
const char *pipeline_kernel_name(const struct pipeline *pipeline, const struct step *step);

/* The options of its decode=CODEC, or NULL if it has none. */
static inline const struct option_value *pipeline_video_options(const struct pipeline *pipeline)
{
    return pipeline->video_step
               ? pipeline->options + pipeline->steps[pipeline->video_step - 1].first_option
               : NULL;
}

static inline const struct step_kind *pipeline_result_kind(const struct pipeline *pipeline,
                                                           unsigned result)
{
    return pipeline->steps[pipeline->results[result].value - VALUE_OF_STEP].kind;
}

static inline bool pipeline_result_varies(const struct pipeline *pipeline, unsigned result)
{
    return pipeline->results[result].gates || pipeline_result_kind(pipeline, result)->encodes;
}

/* The draws of the random step that makes `value`. Only random steps count for its position, so a
 * client may add `decode` or `convert` without changing them. */
static inline struct draws pipeline_draws(const struct pipeline *pipeline, unsigned value,
                                          struct seed seed, uint64_t item)
{
    const uint32_t earlier = pipeline->random_steps & ((1U << (value - VALUE_OF_STEP)) - 1);

    return draws_start(seed, item, (unsigned)__builtin_popcount(earlier));
}

/* The gates that must be open for a step's value to be made. */
static inline uint32_t pipeline_gates_of(const struct pipeline *pipeline, unsigned value)
{
    return pipeline->steps[value - VALUE_OF_STEP].gates;
}

#endif
