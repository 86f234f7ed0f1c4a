#include "kernels/steps/array/array.h"

#include "kernels/steps/step.h"

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options;
    if (in->format == FORMAT_BYTES)
        *out = shape_make_run(FORMAT_F32, in->size);
    return step_require_floats(in, error);
}

static uint64_t describe(void *op, struct array_parameters parameters, const struct value *in,
                         const struct value *out)
{
    const uint64_t count = in->size / sizeof(float);
    const bool padded = out->shape->width && out->pitches[0] != out->shape->width * sizeof(float);

    *(struct array_op *)op = (struct array_op){
        .in = (const void *)in->planes[0],
        .second = parameters.operation == ARRAY_SCALE ? NULL : (const void *)in[1].planes[0],
        .out = out->planes[0],
        .count = count,
        .row_floats = padded ? out->shape->width : count,
        .out_pitch = out->pitches[0],
        .parameters = parameters};
    return count_tiles(count, ARRAY_TILE_FLOATS);
}

static uint64_t describe_add(void *op, const struct option_value *options, const struct value *in,
                             const struct value *out)
{
    (void)options;
    return describe(op, (struct array_parameters){.operation = ARRAY_ADD}, in, out);
}

static uint64_t describe_mul(void *op, const struct option_value *options, const struct value *in,
                             const struct value *out)
{
    (void)options;
    return describe(op, (struct array_parameters){.operation = ARRAY_MUL}, in, out);
}

static uint64_t describe_scale(void *op, const struct option_value *options, const struct value *in,
                               const struct value *out)
{
    const struct array_parameters parameters = {ARRAY_SCALE, (float)options[SCALE_FACTOR].number,
                                                (float)options[SCALE_OFFSET].number};

    return describe(op, parameters, in, out);
}

static void run_on_cpu(const void *untyped)
{
    const struct array_op op = *(const struct array_op *)untyped;

    for (uint64_t row = 0; row * op.row_floats < op.count; row++) {
        float *out = (void *)(op.out + row * op.out_pitch);

        for (uint64_t i = 0; i < op.row_floats; i++)
            out[i] = array_value(&op, row * op.row_floats + i);
    }
}

#define ARRAY_STEP_FIELDS(name)                                                                    \
    .spec = &name##_spec, .code = STEP_CODE(array), .needs_packed_input = true,                    \
    .reads_floats = true, .streams = true, .in_place_bytes = STREAM_IN_PLACE_BYTES,                \
    .speed = {1, 100}, .shape = shape, .describe = describe_##name

const struct step_kind step_add = {.takes_second = true, ARRAY_STEP_FIELDS(add)};
const struct step_kind step_mul = {.takes_second = true, ARRAY_STEP_FIELDS(mul)};
const struct step_kind step_scale = {ARRAY_STEP_FIELDS(scale)};
