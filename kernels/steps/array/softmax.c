#include "kernels/steps/array/softmax.h"

#include "kernels/steps/step.h"

#include <inttypes.h>

#define WARP_THREADS 32U
/* A longer row is enough to keep all of a tile's threads busy. */
#define WARP_LENGTH_MAX 512U

static uint64_t row_length(const struct shape *shape)
{
    return shape->rank ? shape->dimensions[shape->rank - 1] : 1;
}

static uint64_t count_rows(const struct shape *out)
{
    return out->size ? out->size / sizeof(float) / row_length(out) : 0;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    char text[SHAPE_TEXT_BYTES];

    (void)options;
    if (in->width && in->type == TYPE_U8)
        return failure(error, STATUS_BAD_SHAPE,
                       "softmax needs floats, not %s: put tensor before it", shape_text(in, text));
    if (in->type < TYPE_F16)
        return failure(error, STATUS_BAD_SHAPE,
                       "softmax needs floats, not %s: give an array of f16, bf16, f32 or f64",
                       shape_text(in, text));
    if (row_length(in) > SOFTMAX_LENGTH_MAX)
        return failure(error, STATUS_LIMIT,
                       "the last axis has %" PRIu64
                       " values, and softmax takes %u at most: give an array with shorter rows",
                       row_length(in), SOFTMAX_LENGTH_MAX);
    out->format = in->format == FORMAT_TENSOR_F16 ? FORMAT_TENSOR_F32 : in->format;
    out->type = TYPE_F32;
    out->size = in->size / type_infos[in->type].bytes * sizeof(float);
    return STATUS_OK;
}

/* Short rows are grouped, so that the count of units fits 32 bits. */
static uint64_t rows_of_unit(const struct shape *out)
{
    return count_tiles(RUN_UNIT_BYTES, max_u64(row_length(out), 1) * sizeof(float));
}

static uint32_t count_units(const struct option_value *options, const struct shape *in,
                            const struct shape *out)
{
    (void)options, (void)in;
    return (uint32_t)count_tiles(count_rows(out), rows_of_unit(out));
}

static uint16_t count_row_threads(uint64_t length)
{
    uint16_t threads = 1;

    while (threads < WARP_THREADS && (uint64_t)threads * SOFTMAX_LOADS < length)
        threads *= 2;
    return length > WARP_LENGTH_MAX ? SOFTMAX_TILE_THREADS : threads;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct softmax_op *op = untyped;
    const uint64_t length = row_length(out->shape);
    const uint64_t pitch = out->shape->width ? out->pitches[0] : length * sizeof(float);
    uint64_t first = 0;
    uint64_t end = count_rows(out->shape);

    (void)options;
    if (out->band.bottom) {
        first = out->band.top * rows_of_unit(out->shape);
        end = min_u64(end, out->band.bottom * rows_of_unit(out->shape));
    }
    *op = (struct softmax_op){.in = in->planes[0] +
                                    first * length * type_infos[in->shape->type].bytes,
                              .out = out->planes[0] + first * pitch,
                              .out_pitch = pitch,
                              .rows = end - first,
                              .length = (uint32_t)length,
                              .type = in->shape->type,
                              .row_threads = count_row_threads(length)};
    return count_tiles(op->rows, SOFTMAX_TILE_THREADS / op->row_threads);
}

static void run_on_cpu(const void *untyped)
{
    const struct softmax_op op = *(const struct softmax_op *)untyped;

    for (uint64_t row = 0; row < op.rows; row++) {
        const uint8_t *in = op.in + row * op.length * element_bytes(op.type);
        uint32_t *out = (void *)(op.out + row * op.out_pitch);
        struct softmax_sum sum = {0};
        double greatest = -INFINITY;

        for (uint32_t i = 0; i < op.length; i++)
            greatest = softmax_greater(greatest, element_read(op.type, in, i));
        for (uint32_t i = 0; i < op.length; i++)
            softmax_add(&sum, softmax_exp(element_read(op.type, in, i) - greatest));

        const double factor = softmax_factor(greatest, sum);
        for (uint32_t i = 0; i < op.length; i++)
            out[i] = softmax_bits(softmax_exp(element_read(op.type, in, i) - greatest), factor);
    }
}

const struct step_kind step_softmax = {
    .spec = &softmax_spec,
    .code = STEP_CODE(softmax),
    .needs_packed_input = true,
    .reads_axes = true,
    .in_place_bytes = IMAGE_IN_PLACE_BYTES, /* It reads a long row three times. */
    .speed = {4, 4000},
    .shape = shape,
    .count_units = count_units,
    .describe = describe,
};
