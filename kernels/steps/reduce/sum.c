#include "kernels/steps/reduce/sum.h"

#include "kernels/steps/step.h"

#include <math.h>
#include <string.h>

/* There are three more digits than limbs, for the carries. */
#define DIGITS (SUM_LIMBS + 3)

/* The record's fields. */
enum {
    SUM_COUNT,
    SUM_VALUE
};

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_floats(in, error);
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    (void)options;
    *(struct sum_op *)op = (struct sum_op){0};
    reduce_op_describe(op, in, out);
    return count_tiles(in->size, SUM_TILE_BYTES);
}

static void run_on_cpu(const void *untyped)
{
    const struct reduce_op op = *(const struct reduce_op *)untyped;

    memset(op.partial, 0, SUM_PARTIAL_WORDS * sizeof *op.partial);
    for (uint64_t start = 0; start < op.size; start += SUM_TILE_BYTES) {
        const uint64_t count = min_u64(SUM_TILE_BYTES, op.size - start) / sizeof(float);
        int64_t tallies[SUM_TALLIES] = {0};

        for (uint64_t i = 0; i < count; i++) {
            uint32_t bits = 0;
            int64_t term = 0;

            memcpy(&bits, op.in + start + i * sizeof bits, sizeof bits);
            const unsigned tally = sum_term(bits, &term);
            tallies[tally] += term;
        }
        for (unsigned word = 0; word < SUM_PARTIAL_WORDS; word++)
            op.partial[word] += sum_word(tallies, count, word);
    }
}

static void merge(uint64_t *total, const uint64_t *next)
{
    for (unsigned word = 0; word < SUM_PARTIAL_WORDS; word++)
        total[word] += next[word];
}

/* Carries the limbs, times `sign`, into digits. Returns false if that number is negative. */
static bool carry(const uint64_t *limbs, int sign, uint16_t digits[DIGITS])
{
    int64_t carried = 0;

    for (unsigned i = 0; i < DIGITS; i++) {
        carried += i < SUM_LIMBS ? sign * (int64_t)limbs[i] : 0;
        digits[i] = (uint16_t)(carried & 0xFFFF);
        carried >>= SUM_DIGIT_BITS;
    }
    return carried == 0;
}

/* Keeps the top 64 bits, with the lowest set if any below are, so that the conversion rounds as
 * it would the whole number. */
static double round_digits(const uint16_t digits[DIGITS])
{
    uint64_t top = 0;
    int dropped = 0;

    for (unsigned bit = DIGITS * SUM_DIGIT_BITS; bit-- > 0;) {
        const bool full = top >> 63;

        dropped += full;
        top = top << !full | ((unsigned)digits[bit / SUM_DIGIT_BITS] >> bit % SUM_DIGIT_BITS & 1U);
    }
    return ldexp((double)top, dropped - 149);
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    const uint64_t *special = partial + SUM_WORD_SPECIAL;
    uint16_t digits[DIGITS];
    double sum = 0;

    if (special[2] || (special[0] && special[1]))
        sum = NAN;
    else if (special[0] || special[1])
        sum = special[0] ? INFINITY : -INFINITY;
    else if (carry(partial, 1, digits))
        sum = round_digits(digits);
    else if (carry(partial, -1, digits))
        sum = -round_digits(digits);
    record[SUM_COUNT] = partial[SUM_WORD_COUNT];
    memcpy(&record[SUM_VALUE], &sum, sizeof sum);
}

const struct step_kind step_sum = {
    .spec = &sum_spec,
    .code = STEP_CODE(sum),
    .needs_packed_input = true,
    .reads_floats = true,
    .streams = true,
    .partial_words = SUM_PARTIAL_WORDS,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .speed = {1, 500},
    .shape = shape,
    .describe = describe,
    .merge = merge,
    .finish = finish,
};
