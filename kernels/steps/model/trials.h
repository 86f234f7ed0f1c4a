/* Some models do not say how large their outputs are. A trial run on zeros finds that out, once for
 * each shape of the inputs. The worker keeps the answers where the supervisor can read them. */
#ifndef KERNELS_STEPS_MODEL_TRIALS_H
#define KERNELS_STEPS_MODEL_TRIALS_H

#include "kernels/steps/model/signature.h"

#include <stdatomic.h>

#define TRIALS_KEPT 256U

/* What a trial runs. The inputs are in the signature's order, and the rest are zeros. */
struct trial_inputs {
    uint64_t has_batch_axis;
    struct model_array inputs[MODEL_INPUTS_MAX];
};

struct trial_outputs {
    /* With a batch axis: a run of two items worked too, and made each output twice as long. */
    bool batches;
    struct model_array outputs[MODEL_OUTPUTS_MAX]; /* The type is TYPE_COUNT as in a port. */
};

/* All zeros is an empty table. When it is full, the oldest answer goes. */
struct trials {
    /* Exporters give outputs the symbols of inputs whether or not their sizes are equal. So those
     * count only once a trial has agreed with them, and while none has disagreed. */
    _Atomic bool has_agreed;
    _Atomic bool has_disagreed;
    uint32_t next;
    _Atomic uint64_t keys[TRIALS_KEPT]; /* 0 while the entry is empty, or being written */
    struct trial_outputs answers[TRIALS_KEPT];
};

bool trials_find(const struct trials *trials, const struct trial_inputs *inputs,
                 struct trial_outputs *outputs);

/* Only one thread may call this. `agrees` says whether the signature foretold the outputs. */
void trials_add(struct trials *trials, const struct trial_inputs *inputs,
                const struct trial_outputs *outputs, bool agrees);

/* All that compiling a plan needs of a model. */
struct model_facts {
    struct model_signature signature;
    struct trials trials;
};

#endif
