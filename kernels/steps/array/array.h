/* What add, mul and scale share: float32 arithmetic, element by element. */
#ifndef KERNELS_STEPS_ARRAY_ARRAY_H
#define KERNELS_STEPS_ARRAY_ARRAY_H

#include "kernels/backend/op.h"

#include <math.h>

#define ARRAY_TILE_FLOATS 4096U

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

#ifdef __CUDACC__
cudaError_t array_launch(const launch &work, cudaStream_t stream);
#else
#include "kernels/steps/step.h"

enum status array_shape(const void *parameters, const struct shape *in, struct shape *out,
                        struct error *error);
uint64_t array_describe(void *op, const void *parameters, const struct view *in,
                        const struct view *out);
void array_run_on_cpu(const void *untyped);

/* The rest of such a step's step_kind. */
#define ARRAY_STEP_FIELDS                                                                          \
    .needs_packed_input = true, .reads_floats = true, .streams = true,                             \
    .in_place_bytes = STREAM_IN_PLACE_BYTES, .parameters_size = sizeof(struct array_parameters),   \
    .op_size = sizeof(struct array_op), .shape = array_shape, .describe = array_describe,          \
    .run_on_cpu = array_run_on_cpu
#endif

#endif
