/* What add, mul and scale share: float32 arithmetic, element by element. */
#ifndef KERNELS_STEPS_ARRAY_ARRAY_H
#define KERNELS_STEPS_ARRAY_ARRAY_H

#include "kernels/backend/op.h"

#include <math.h>

#define ARRAY_TILE_FLOATS 4096U

enum scale_option {
    SCALE_FACTOR,
    SCALE_OFFSET,
};

enum array_operation {
    ARRAY_ADD,
    ARRAY_MUL,
    ARRAY_SCALE,
};

struct array_parameters {
    enum array_operation operation;
    float factor;
    float offset;
};

struct array_op {
    struct op_header header;
    const float *in;
    const float *second;
    uint8_t *out;
    uint64_t count;
    uint64_t row_floats; /* of the output, which may be a tensor with padding */
    uint64_t out_pitch;
    struct array_parameters parameters;
};

SHARED_CODE float array_value(const struct array_op *op, uint64_t i)
{
    const struct array_parameters *parameters = &op->parameters;
    const float value = parameters->operation == ARRAY_ADD ? op->in[i] + op->second[i]
                        : parameters->operation == ARRAY_MUL
                            ? op->in[i] * op->second[i]
                            : op->in[i] * parameters->factor + parameters->offset;

    /* Processors differ in which NaN they make. */
    return value == value ? value : NAN; // NOLINT(misc-redundant-expression)
}

extern const struct cuda_code array_cuda;

#endif
