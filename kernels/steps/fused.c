#include "kernels/steps/fused.h"

#include "kernels/pipeline.h"
#include "kernels/rows.h"

#include <assert.h>

#define PARTS_MAX 3U
#define STRIP_COLUMNS 1024U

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

struct strip {
    uint32_t count;
    struct resize_tap columns[STRIP_COLUMNS];
    /* The last even and odd input rows, mixed across. Enlarging uses each several times. */
    uint32_t row_numbers[2];
    struct colour rows[2][STRIP_COLUMNS];
};

static const struct colour *mixed_row(const struct convert_op *op, struct strip *strip, uint32_t y)
{
    struct colour *row = strip->rows[y % 2];
    const uint32_t count = strip->row_numbers[y % 2] == y ? 0 : strip->count;

    strip->row_numbers[y % 2] = y;
    for (uint32_t i = 0; i < count; i++)
        row[i] = fused_across(op, op->route == CONVERT_YUV_TO_COLOUR, &strip->columns[i], y);
    return row;
}

static void run_strip(const struct fused_op *op, uint32_t start, uint32_t bits[3][256])
{
    const struct resize_op *resize = &op->resize;
    struct strip strip = {.row_numbers = {NO_ROW, NO_ROW}};

    strip.count = (uint32_t)min_u64(STRIP_COLUMNS, resize->pixels.width - start);
    for (uint32_t i = 0; i < strip.count; i++)
        strip.columns[i] = resize_tap_at(&resize->across, resize->method, start + i);
    for (uint32_t y = 0; y < resize->pixels.height; y++) {
        const struct resize_tap row = resize_tap_at(&resize->down, resize->method, y);
        const struct colour *top = mixed_row(&op->convert, &strip, row.first);
        const struct colour *bottom = mixed_row(&op->convert, &strip, row.second);

        for (uint32_t colour = 0; colour < 3; colour++)
            for (uint32_t i = 0; i < strip.count; i++)
                fused_store(
                    op, op->tensor.sample_bytes, colour, start + i, y,
                    bits[colour][resize_mix_down(&row, top[i].of[colour], bottom[i].of[colour])]);
    }
}

static void run_on_cpu(const void *untyped)
{
    const struct fused_op op = *(const struct fused_op *)untyped;
    uint32_t bits[3][256];

    for (uint32_t i = 0; i < 3 * 256; i++)
        bits[i / 256][i % 256] = fused_bits(&op, i / 256, (uint8_t)i);
    for (uint32_t x = 0; x < op.resize.pixels.width; x += STRIP_COLUMNS)
        run_strip(&op, x, bits);
}

const struct step_kind step_fused = {.name = "fused",
                                     .parameters_size = sizeof(struct parameters),
                                     .chooses_rows = chooses_rows,
                                     IMAGE_STEP_FIELDS(fused)};
