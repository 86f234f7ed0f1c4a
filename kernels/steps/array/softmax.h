/* softmax: turns each row of floats into probabilities.
 *
 * The arithmetic is in doubles, with an exponential of its own, because the C library's and CUDA's
 * differ. A row's terms are added as integers, so the order of adding does not matter.
 */
#ifndef KERNELS_STEPS_ARRAY_SOFTMAX_H
#define KERNELS_STEPS_ARRAY_SOFTMAX_H

#include "kernels/steps/element.h"

#include <math.h>

/* One block does a row, and a row cannot be sliced. */
#define SOFTMAX_LENGTH_MAX (1U << 24)

#define SOFTMAX_TILE_THREADS 256U
/* A thread on the GPU has this many loads in flight. */
#define SOFTMAX_LOADS 4U

struct softmax_op {
    struct op_header header;
    const uint8_t *in; /* packed */
    uint8_t *out;
    uint64_t out_pitch;
    uint64_t rows;
    uint32_t length; /* of a row */
    uint16_t type;
    uint16_t row_threads; /* a power of two up to a warp, or all of a tile's threads */
};

/* A sum of terms from 0 to 1, in units of 2^-64. The two halves of each term are added apart. */
struct softmax_sum {
    uint64_t high;
    uint64_t low;
};

/* A NaN counts as infinity, since either one spoils its row. */
SHARED_CODE double softmax_greater(double greatest, double value)
{
    return isnan(value) ? INFINITY : value > greatest ? value : greatest;
}

/* e^x for x <= 0, to about 1 part in 10^11. It is 0 where no float would tell the difference, and
 * for NaN. */
SHARED_CODE double softmax_exp(double x)
{
    if (!(x > -110))
        return 0;

    /* e^x is 2^twos times e^rest, and `rest` is small enough for a short Taylor series. */
    const int32_t twos = (int32_t)(x * M_LOG2E - 0.5);
    const double rest = x - twos * M_LN2;
    double series = 1.0 / 362880;

    series = series * rest + 1.0 / 40320;
    series = series * rest + 1.0 / 5040;
    series = series * rest + 1.0 / 720;
    series = series * rest + 1.0 / 120;
    series = series * rest + 1.0 / 24;
    series = series * rest + 1.0 / 6;
    series = series * rest + 1.0 / 2;
    series = series * rest + 1;
    series = series * rest + 1;
    return series * real_of_double_bits((uint64_t)(1023 + twos) << 52);
}

SHARED_CODE void softmax_add(struct softmax_sum *sum, double term)
{
    const uint64_t units = (uint64_t)(int64_t)(term * 0x1p62);

    sum->high += units >> 30;
    sum->low += (units << 2) & UINT32_MAX;
}

/* What each term of the row is multiplied by. It is 0 for a row that has no softmax. In any other
 * row, the greatest value's term is 1, so the sum is not 0. */
SHARED_CODE double softmax_factor(double greatest, struct softmax_sum sum)
{
    return isinf(greatest) ? 0 : 0x1p32 / ((double)sum.high + (double)sum.low * 0x1p-32);
}

/* The bits of the result, so that every NaN is the same one. */
SHARED_CODE uint32_t softmax_bits(double term, double factor)
{
    const float value = (float)(term * factor);
    uint32_t bits = 0;

    memcpy(&bits, &value, sizeof bits);
    return factor > 0 ? bits : 0x7FC00000;
}

extern const struct cuda_code softmax_cuda;

#endif
