#include "kernels/steps/image/fused.h"

#include "kernels/backend/rows.h"
#include "kernels/pipeline/pipeline.h"
#include "kernels/steps/image/blend.h"
#include "proto/util/list.h"

#include <assert.h>

#define PARTS_MAX 3U

static const struct step_kind *const parts[PARTS_MAX] = {&step_convert, &step_resize, &step_tensor};

struct parameters {
    unsigned length;
    uint64_t of[PARTS_MAX][8];
};

unsigned fused_length(const struct step *steps, unsigned count)
{
    unsigned length = 0;

    while (length < min_u64(count, PARTS_MAX) && steps[length].kind == parts[length])
        length++;
    if (length < 2 || step_convert.reads_only_luma(steps[0].parameters) ||
        resize_is_by_area(steps[1].parameters))
        return 0;
    return length;
}

void fused_gather(void *parameters, const struct step *steps, unsigned length)
{
    struct parameters *gathered = parameters;

    gathered->length = length;
    for (unsigned i = 0; i < length; i++) {
        assert(steps[i].kind->parameters_size <= sizeof gathered->of[i]);
        memcpy(gathered->of[i], steps[i].parameters, steps[i].kind->parameters_size);
    }
}

static enum status shape(const void *untyped, const struct shape *in, struct shape *out,
                         struct error *error)
{
    const struct parameters *parameters = untyped;

    *out = *in;
    for (unsigned i = 0; i < parameters->length && i < PARTS_MAX; i++) {
        const struct shape before = *out;

        if (parts[i]->shape(parameters->of[i], &before, out, error))
            return error_status(error);
    }
    return STATUS_OK;
}

static bool chooses_rows(const void *parameters, const struct shape *in, struct row_choice *choice)
{
    return step_resize.chooses_rows(((const struct parameters *)parameters)->of[1], in, choice);
}

static uint64_t describe(void *untyped_op, const void *untyped_parameters, const struct view *in,
                         const struct view *out)
{
    const struct parameters *parameters = untyped_parameters;
    struct fused_op *op = untyped_op;
    void *const ops[PARTS_MAX] = {&op->convert, &op->resize, &op->tensor};
    struct view before = *in;
    struct error error;

    op->tensor = (struct tensor_op){0};
    for (unsigned i = 0; i < parameters->length && i < PARTS_MAX; i++) {
        struct view after = *out;

        if (parts[i]->shape(parameters->of[i], &before.shape, &after.shape, &error))
            assert(0 && "the shapes were checked when the job was taken");
        parts[i]->describe(ops[i], parameters->of[i], &before, &after);
        before = after;
    }
    return count_tiles(out->shape.width, FUSED_TILE_COLUMNS) *
           count_tiles(out->shape.height, FUSED_TILE_ROWS);
}

struct run {
    struct blend blend;
    const struct fused_op *op;
    uint32_t bits[3][256];
};

static void pick(const struct blend *blend, struct colour_row *row, uint32_t y,
                 const uint32_t *columns, size_t count)
{
    colour_row_pick(row, &container_of(blend, struct run, blend)->op->convert, y, columns, count);
}

static void store(const struct blend *blend, const struct colour_row *row, uint32_t x, uint32_t y,
                  size_t count)
{
    const struct run *run = container_of(blend, struct run, blend);
    /* A copy, so that the compiler knows that writing samples does not change it. */
    const struct fused_op op = *run->op;

    if (!op.tensor.sample_bytes) {
        colour_row_write(row, op.convert.out_red, resize_output(&op.resize, x, y), count);
        return;
    }
    for (uint32_t colour = 0; colour < 3; colour++)
        for (uint32_t i = 0; i < count; i++)
            fused_store(&op, op.tensor.sample_bytes, colour, x + i, y,
                        run->bits[colour][row->of[colour][i]]);
}

static void run_on_cpu(const void *untyped)
{
    const struct fused_op *op = untyped;
    struct run run = {.blend = {&op->resize, pick, store}, .op = op};

    for (uint32_t i = 0; op->tensor.sample_bytes && i < 3 * 256; i++)
        run.bits[i / 256][i % 256] = fused_bits(op, i / 256, (uint8_t)i);
    blend_run(&run.blend);
}

const struct step_kind step_fused = {.name = "fused",
                                     .parameters_size = sizeof(struct parameters),
                                     .chooses_rows = chooses_rows,
                                     IMAGE_STEP_FIELDS(fused)};
