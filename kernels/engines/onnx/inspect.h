/* Asks a loaded model for its inputs and outputs, and where its nodes run. */
#ifndef KERNELS_ENGINES_ONNX_INSPECT_H
#define KERNELS_ENGINES_ONNX_INSPECT_H

#include "kernels/engines/onnx/runtime.h"

struct inspection {
    struct model_signature signature;
    struct model_placement placement;
    unsigned input_elements[MODEL_INPUTS_MAX]; /* ONNX's own types, which tell bool from u8 */
    bool has_convolutions;
    bool reads_shapes;
    /* Its work on the GPU is the same for all inputs of one shape, as far as its nodes show. */
    bool suits_graphs;
};

enum status inspect_model(const struct model_runtime *runtime, const OrtSession *model,
                          struct inspection *inspection, struct error *error);

/* The type is TYPE_COUNT if cubatch cannot carry the tensor. */
enum status inspect_tensor(const struct model_runtime *runtime, const OrtValue *tensor,
                           struct model_array *array, struct error *error);

#endif
