/* A plan is a pipeline compiled for one shape of input and one set of parameters. It has nodes that
 * read and write numbered values, the shape of each value, and a slot of scratch memory for each.
 *
 * A plan knows no addresses and never changes, so any number of jobs share it.
 */
#ifndef KERNELS_PIPELINE_PLAN_H
#define KERNELS_PIPELINE_PLAN_H

#include "kernels/pipeline/pipeline.h"
#include "kernels/steps/model/match.h"

#include <stdlib.h>

#define SCRATCH_ALIGNMENT 256U

/* A plan for a run of elements can serve runs of any length. It is compiled for this size, which no
 * real value has, and each value that comes out with this size follows the job's length. */
#define ANY_LENGTH (UINT64_C(1) << 53)

struct plan_value {
    /* A job's input or output can be used where it lies only if it meets these three. */
    uint64_t in_place_bytes; /* the most that it may have, if it is in host memory */
    uint8_t alignment;
    bool must_be_packed;

    bool follows_length; /* It has as many bytes as the job's input, or as a piece of that. */
    bool is_record;
    bool is_for_engine;  /* An engine reads or writes it. */
    uint8_t result;      /* which of the job's results it is, if it is one */
    uint8_t slot;        /* Two values share a slot if no node needs both. */
    uint32_t partial_at; /* of a record: its first word among an item's partial records */
    struct shape shape;
};

struct plan_node {
    const struct step_kind *kind;
    const struct option_value *options;
    const struct model_call *call; /* NULL unless it runs a model */
    enum step_id id;
    uint8_t round; /* A batch runs all of its jobs' nodes of one round before those of the next. */
    uint8_t in;
    uint8_t out;
    bool shares_run;     /* It takes another output of the run that the node before it makes. */
    bool follows_length; /* Its work is as many units as the job's input has bytes. */
    uint64_t work;       /* for one item, unless it follows the length */
    uint64_t state_at;   /* where its part of the pipeline's state starts */
    uint64_t workspace_bytes; /* for one item, in a slot that the node has only while it runs */
    uint8_t workspace_slot;
};

struct plan {
    uint32_t users;
    uint8_t node_count;
    uint8_t slot_count;
    uint8_t length_unit; /* In a plan for any length, the length must be a multiple of this. */
    bool input_has_one_reader;
    bool has_workspace; /* One of its nodes has. */
    bool
        allows_direct_jobs; /* It is one step with one input of any length, and makes no picture. */
    uint32_t partial_words; /* of one item */
    uint64_t op_bytes;      /* what one item adds to a batch's table */
    uint64_t state_bytes;
    uint64_t intermediates; /* a bit for each value that lives only in scratch */
    uint64_t bytes;         /* of host memory, which the plan itself takes */
    const struct pipeline *pipeline;
    struct plan_node *nodes;
    struct plan_value *values;
    struct model_call *calls;
    /* What the plan was compiled for. VALUE_INPUT may be only a part of this input. If the pipeline
     * decodes, this is the picture, and VALUE_INPUT is its file, of any length. */
    const char *parameters;
    struct shape input;
};

/* `parameters` is a set as parameters.h describes it. The plan starts with one user, and must not
 * outlive the pipeline. */
enum status plan_compile(const struct pipeline *pipeline, const struct shape *input,
                         const char *parameters, struct plan **compiled, struct error *error);

/* After that has failed with STATUS_NEEDS_TRIAL, this says which of the pipeline's models must have
 * which trial. The next try may need another. */
struct plan_trial {
    unsigned model;
    struct trial_inputs inputs;
};

/* Returns false if the plan needs none by now, or cannot be compiled for another reason. */
bool plan_find_trial(const struct pipeline *pipeline, const struct shape *input,
                     const char *parameters, struct plan_trial *trial);

/* Takes NULL. */
static inline void plan_release(struct plan *plan)
{
    if (plan && --plan->users == 0)
        free(plan);
}

static inline uint64_t value_bit(unsigned value)
{
    return UINT64_C(1) << value;
}

/* In these three, `length` is the size of the job's input or piece. */
static inline uint64_t plan_value_size(const struct plan_value *value, uint64_t length)
{
    return value->follows_length ? length : value->shape.size;
}

struct shape plan_value_shape(const struct plan_value *value, uint64_t length);

/* Gives the size of each slot for one item, and returns their sum. `in_scratch` has a bit for each
 * value that needs a slot. Workspaces always do. */
uint64_t plan_slots(const struct plan *plan, uint64_t in_scratch, uint64_t length,
                    uint64_t slot_bytes[VALUES_MAX]);

#endif
