#include "kernels/steps/image/colour_rows.h"

#include "kernels/backend/cpu/vectors.h"

#include <string.h>

/* The row is taken as an image whose planes are all of one size, so that its loads are plain. */
VECTORISED static void from_yuv(struct colour_row *row, const struct yuv_matrix *matrix,
                                size_t count)
{
    const struct convert_op op = {.pixels.in = row->of[0],
                                  .u = row->of[1],
                                  .v = row->of[2],
                                  .matrix = *matrix,
                                  .chroma_step = 1};

    for (uint32_t x = 0; x < (uint32_t)count; x++) {
        const struct colour colour = convert_from_yuv(&op, x, 0);

        for (int i = 0; i < 3; i++)
            row->of[i][x] = (uint8_t)colour.of[i];
    }
}

/* Where a row's samples are. The first of pixel x is first[x * first_step], and the others are
 * likewise at (x >> shift) * step. */
struct source {
    const uint8_t *of[3];
    size_t first_step;
    size_t step;
    unsigned shift;
};

static struct source find_source(const struct convert_op *op, uint32_t y)
{
    const uint8_t *in = op->pixels.in + y * op->pixels.in_pitch;
    const uint32_t chroma_y = y >> op->chroma_shift_y;

    if (op->route == CONVERT_YUV_TO_COLOUR)
        return (struct source){{in, op->u + chroma_y * op->u_pitch, op->v + chroma_y * op->v_pitch},
                               1,
                               op->chroma_step,
                               op->chroma_shift_x};
    if (op->route == CONVERT_COLOUR_TO_COLOUR)
        return (struct source){{in + op->in_red, in + 1, in + 2 - op->in_red}, 3, 3, 0};
    return (struct source){{in, in, in}, 1, 1, 0};
}

void colour_row_pick(struct colour_row *row, const struct convert_op *op, uint32_t y,
                     const uint32_t *columns, size_t count)
{
    const struct source source = find_source(op, y);

    for (size_t i = 0; i < count; i++) {
        const size_t first = columns[i] * source.first_step;
        const size_t others = (columns[i] >> source.shift) * source.step;

        row->of[0][i] = source.of[0][first];
        row->of[1][i] = source.of[1][others];
        row->of[2][i] = source.of[2][others];
    }
    if (op->route == CONVERT_YUV_TO_COLOUR)
        from_yuv(row, &op->matrix, count);
}

/* Takes every `step`th byte, `times` times. The compiler needs both to be constants. */
static void spread(uint8_t *restrict to, const uint8_t *restrict from, size_t count, size_t step,
                   size_t times)
{
    for (size_t i = 0; i < (count + times - 1) / times; i++)
        for (size_t time = 0; time < times; time++)
            to[i * times + time] = from[i * step];
}

VECTORISED static void read_samples(uint8_t *to, const uint8_t *from, size_t count, size_t step,
                                    unsigned shift)
{
    if (shift && step == 2)
        spread(to, from, count, 2, 2);
    else if (shift)
        spread(to, from, count, 1, 2);
    else if (step == 3)
        spread(to, from, count, 3, 1);
    else
        memcpy(to, from, count);
}

void colour_row_read(struct colour_row *row, const struct convert_op *op, uint32_t y,
                     uint32_t start, size_t count)
{
    const struct source source = find_source(op, y);

    read_samples(row->of[0], source.of[0] + start * source.first_step, count, source.first_step, 0);
    for (int i = 1; i < 3; i++)
        read_samples(row->of[i], source.of[i] + (start >> source.shift) * source.step, count,
                     source.step, source.shift);
    if (op->route == CONVERT_YUV_TO_COLOUR)
        from_yuv(row, &op->matrix, count);
}

VECTORISED static void interleave(uint8_t *restrict out, const uint8_t *first,
                                  const uint8_t *second, const uint8_t *third, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        out[3 * i] = first[i];
        out[3 * i + 1] = second[i];
        out[3 * i + 2] = third[i];
    }
}

void colour_row_write(const struct colour_row *row, unsigned red, uint8_t *out, size_t count)
{
    interleave(out, row->of[red], row->of[1], row->of[2 - red], count);
}
