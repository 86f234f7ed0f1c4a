#include "kernels/steps/image/area.h"

#include "kernels/steps/step.h"

#include <string.h>

/* The input pixels in a strip. Nothing grows, so at most one output pixel ends in each of them. */
#define STRIP_COLUMNS 512U
#define STRIP_SAMPLES (3 * STRIP_COLUMNS)

/* How far an output row has come. Lengths are in resize_area_sum's units. The totals may wrap,
 * because only their differences count. */
struct progress {
    uint64_t x;
    uint64_t column;     /* of the input, in which pixel x ends */
    uint64_t part;       /* of that column which it takes: at least 1 */
    uint64_t totals[3];  /* of the columns before this strip */
    uint64_t claimed[3]; /* by the pixels before x */
};

/* A column's sum is at most 255 times the input's height. */
VECTORISED static void sum_down(const struct resize_op *op, uint64_t y, size_t start, size_t count,
                                uint32_t *restrict sums)
{
    const uint64_t unit = op->pixels.height;
    const uint64_t top = y * op->down.length;
    const uint64_t bottom = top + op->down.length;

    memset(sums, 0, count * sizeof *sums);
    for (uint64_t row = top / unit; row * unit < bottom; row++) {
        const uint8_t *in = op->pixels.in + row * op->pixels.in_pitch + start;
        const uint32_t weight = (uint32_t)resize_overlap(row, unit, top, bottom);

        for (size_t i = 0; i < count; i++)
            sums[i] += in[i] * weight;
    }
}

/* Writes the sums of the pixels that end in the strip, and returns the number of samples. */
static size_t sum_across(const struct resize_op *op, struct progress *progress, size_t start,
                         size_t count, const uint32_t *columns, double *sums, size_t channels)
{
    const uint64_t unit = op->pixels.width;
    const uint64_t whole = op->across.length / unit;
    const uint64_t rest = op->across.length % unit;
    struct progress at = *progress;
    uint64_t before[STRIP_SAMPLES];
    size_t made = 0;

    for (size_t i = 0; i < count; i++) {
        for (size_t channel = 0; channel < channels; channel++) {
            before[i * channels + channel] = at.totals[channel];
            at.totals[channel] += columns[i * channels + channel];
        }
    }
    for (; at.column < start + count; at.x++) {
        for (size_t channel = 0; channel < channels; channel++) {
            const size_t i = (at.column - start) * channels + channel;
            const uint64_t reached = before[i] * unit + columns[i] * at.part;

            sums[made++] = (double)(int64_t)(reached - at.claimed[channel]);
            at.claimed[channel] = reached;
        }
        const bool carries = at.part + rest > unit;
        at.column += whole + carries;
        at.part += rest - (carries ? unit : 0);
    }
    *progress = at;
    return made;
}

/* This gives the same result as resize_area_mean. The area is at most 2^40, so a mean that is not a
 * tie is further from one than a double's error. Where the size is halved, means are quarters, and
 * ties are pushed up. */
VECTORISED static void write_means(const struct resize_op *op, const double *sums, size_t count,
                                   uint8_t *restrict out)
{
    const double area = (double)op->across.length * op->down.length;
    const double push = resize_halves(op) ? 0.125 : 0;

    for (size_t i = 0; i < count; i++)
        out[i] = (uint8_t)(int32_t)rint(sums[i] / area + push);
}

__attribute__((flatten)) void area_run_on_cpu(const struct resize_op *op)
{
    const uint32_t length = op->across.length;
    uint32_t columns[STRIP_SAMPLES];
    double sums[STRIP_SAMPLES];

    for (uint32_t y = op->pixels.top; y < op->pixels.bottom; y++) {
        struct progress at = {.column = (length - 1) / op->pixels.width,
                              .part = (length - 1) % op->pixels.width + 1};

        for (size_t start = 0; start < length; start += STRIP_COLUMNS) {
            const size_t count = min_u64(STRIP_COLUMNS, length - start);
            uint8_t *out = resize_output(op, (uint32_t)at.x, y);

            sum_down(op, y, start * op->channels, count * op->channels, columns);
            const size_t made = op->channels == 1
                                    ? sum_across(op, &at, start, count, columns, sums, 1)
                                    : sum_across(op, &at, start, count, columns, sums, 3);
            write_means(op, sums, made, out);
        }
    }
}
