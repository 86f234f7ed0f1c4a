/* Works out the shapes of a model's outputs from its signature alone. */
#ifndef KERNELS_STEPS_MODEL_PREDICT_H
#define KERNELS_STEPS_MODEL_PREDICT_H

#include "kernels/steps/model/trials.h"

/* The size that each symbol has in some inputs. */
struct symbol_sizes {
    uint64_t sizes[MODEL_SYMBOLS_MAX]; /* 0 if no input has the symbol */
    uint64_t loose;    /* a bit for each that stands twice in one input, and so only means "any" */
    uint64_t clashing; /* a bit for each other that two inputs give different sizes */
};

void predict_symbols(const struct model_signature *signature, const struct trial_inputs *inputs,
                     struct symbol_sizes *symbols);

/* Returns false if the signature does not say. With a batch axis, the output has that axis too.
 * Symbols other than that axis's count only if `symbols` is not NULL. */
bool predict_output(const struct model_signature *signature, const struct trial_inputs *inputs,
                    const struct symbol_sizes *symbols, unsigned index, struct model_array *output);

/* Whether a trial found each output that can be predicted to be as predicted. */
bool predict_agrees(const struct model_signature *signature, const struct trial_inputs *inputs,
                    const struct trial_outputs *outputs);

#endif
