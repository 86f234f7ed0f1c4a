#include "kernels/steps/array/array.h"

enum status array_shape(const void *parameters, const struct shape *in, struct shape *out,
                        struct error *error)
{
    (void)parameters;
    *out = *in;
    if (in->format == FORMAT_BYTES)
        out->format = FORMAT_F32;
    return step_require_floats(in, error);
}

uint64_t array_describe(void *op, const void *parameters, const struct view *in,
                        const struct view *out)
{
    const uint64_t count = in->shape.size / sizeof(float);
    const bool padded = out->shape.width && out->pitches[0] != out->shape.width * sizeof(float);

    *(struct array_op *)op =
        (struct array_op){.in = (const void *)in->planes[0],
                          .second = (const void *)in->planes[1],
                          .out = out->planes[0],
                          .count = count,
                          .row_floats = padded ? out->shape.width : count,
                          .out_pitch = out->pitches[0],
                          .parameters = *(const struct array_parameters *)parameters};
    return count_tiles(count, ARRAY_TILE_FLOATS);
}

void array_run_on_cpu(const void *untyped)
{
    const struct array_op op = *(const struct array_op *)untyped;

    for (uint64_t row = 0; row * op.row_floats < op.count; row++) {
        float *out = (void *)(op.out + row * op.out_pitch);

        for (uint64_t i = 0; i < op.row_floats; i++)
            out[i] = array_value(&op, row * op.row_floats + i);
    }
}
