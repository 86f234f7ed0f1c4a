/* Checks an item against what a model takes, and works out what the model makes of it. */
#ifndef KERNELS_STEPS_MODEL_MATCH_H
#define KERNELS_STEPS_MODEL_MATCH_H

#include "kernels/steps/model/trials.h"
#include "proto/named_arrays.h"

/* How one node runs its model. Items batch together if their `shapes` are equal. */
struct model_call {
    uint8_t model; /* in its pipeline */
    uint8_t output_index;
    uint64_t items_max; /* in one run */
    uint64_t input_bytes;
    uint64_t offsets[MODEL_INPUTS_MAX]; /* of each input, in the node's input value */
    struct model_array output;
    struct trial_inputs shapes;
};

struct match_request {
    const char *model_name;
    const char *output_name;           /* a name, an index, or NULL for the first */
    const struct shape *in;            /* the item */
    const struct named_arrays *arrays; /* its parts; or NULL */
};

/* Sets all of `call` but its model. After STATUS_NEEDS_TRIAL, the call's shapes are the trial's. */
enum status model_match(const struct model_facts *facts, const struct match_request *request,
                        struct model_call *call, struct shape *out, struct error *error);

#endif
