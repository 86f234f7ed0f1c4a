#include "kernels/steps/model/predict.h"

#include <string.h>

void predict_symbols(const struct model_signature *signature, const struct trial_inputs *inputs,
                     struct symbol_sizes *symbols)
{
    *symbols = (struct symbol_sizes){0};
    for (unsigned i = 0; i < signature->input_count; i++) {
        const struct model_port *port = &signature->inputs[i];
        uint64_t seen = 0;

        for (unsigned axis = 0; port->rank != RANK_UNKNOWN && axis < port->rank; axis++) {
            if (port->dimensions[axis] > DIMENSION_SYMBOL)
                continue;

            const int64_t symbol = DIMENSION_SYMBOL - port->dimensions[axis];
            const uint64_t size = inputs->inputs[i].dimensions[axis];
            const uint64_t bit = UINT64_C(1) << symbol;

            symbols->loose |= seen & bit;
            symbols->clashing |= symbols->sizes[symbol] && symbols->sizes[symbol] != size ? bit : 0;
            symbols->sizes[symbol] = size;
            seen |= bit;
        }
    }
    symbols->clashing &= ~symbols->loose;
}

/* Returns 0 if it is not known. */
static uint64_t size_of(int64_t dimension, const struct symbol_sizes *symbols)
{
    if (dimension >= 0)
        return (uint64_t)dimension;
    if (dimension == DIMENSION_UNNAMED || !symbols ||
        (symbols->loose >> (DIMENSION_SYMBOL - dimension) & 1))
        return 0;
    return symbols->sizes[DIMENSION_SYMBOL - dimension];
}

bool predict_output(const struct model_signature *signature, const struct trial_inputs *inputs,
                    const struct symbol_sizes *symbols, unsigned index, struct model_array *output)
{
    const struct model_port *port = &signature->outputs[index];
    const int64_t batch = signature->inputs[0].dimensions[0];
    const unsigned first = inputs->has_batch_axis != 0;

    if (port->rank == RANK_UNKNOWN ||
        (first && (!port->rank || port->dimensions[0] != batch || batch == DIMENSION_UNNAMED)))
        return false;
    *output = (struct model_array){.type = port->type, .rank = port->rank, .dimensions = {first}};
    for (unsigned axis = first; axis < port->rank; axis++) {
        output->dimensions[axis] = size_of(port->dimensions[axis], symbols);
        /* An output that has the batch's symbol twice, such as a table of distances between the
         * items, cannot be split among them. */
        if (!output->dimensions[axis] || (first && batch < 0 && port->dimensions[axis] == batch))
            return false;
    }
    return true;
}

bool predict_agrees(const struct model_signature *signature, const struct trial_inputs *inputs,
                    const struct trial_outputs *outputs)
{
    struct symbol_sizes symbols;
    struct model_array predicted;

    predict_symbols(signature, inputs, &symbols);
    for (unsigned i = 0; i < signature->output_count; i++)
        if (outputs->outputs[i].type < TYPE_COUNT &&
            predict_output(signature, inputs, &symbols, i, &predicted) &&
            memcmp(&predicted, &outputs->outputs[i], sizeof predicted) != 0)
            return false;
    return !inputs->has_batch_axis || outputs->batches || signature->inputs[0].dimensions[0] == 1;
}
