/* sum: the exact sum of floats, rounded once to a double.
 *
 * Every finite float is a whole multiple of 2^-149, so the sum is kept as a long integer of that
 * unit. Integers add up the same in any order, however an item is cut into tiles and pieces.
 */
#ifndef KERNELS_STEPS_REDUCE_SUM_H
#define KERNELS_STEPS_REDUCE_SUM_H

#include "kernels/backend/op.h"

#define SUM_TILE_BYTES 65536U

/* Limb i counts units of 2^(16 i). A tile's floats are first added in SUM_GROUPS limbs, where a
 * term has 39 bits. Those are then spread into 16-bit digits, which leaves room for 2^45 tiles. */
#define SUM_DIGIT_BITS 16U
#define SUM_GROUPS 16U
#define SUM_SPREAD 4U

/* The partial record. Every word adds up. */
enum {
    SUM_LIMBS = SUM_GROUPS + SUM_SPREAD - 1,
    SUM_WORD_COUNT = SUM_LIMBS,
    SUM_WORD_SPECIAL, /* three words: how many were +infinity, -infinity and NaN */
    SUM_PARTIAL_WORDS = 24
};

/* What a tile adds up: the groups, and then the three special counts. */
#define SUM_TALLIES (SUM_GROUPS + 3)

struct sum_op {
    struct reduce_op item;
    uint64_t totals[SUM_PARTIAL_WORDS];
    uint64_t tiles_done;
};

/* Returns which tally a float goes in, and sets what it adds there. */
SHARED_CODE unsigned sum_term(uint32_t bits, int64_t *term)
{
    const uint32_t exponent = bits >> 23 & 0xFF;
    const uint32_t fraction = bits & 0x7FFFFF;
    const uint32_t shift = exponent ? exponent - 1 : 0;
    const int64_t magnitude = (int64_t)(exponent ? fraction | 0x800000 : fraction)
                              << shift % SUM_DIGIT_BITS;

    if (exponent == 0xFF) {
        *term = 1;
        return SUM_GROUPS + (fraction ? 2 : bits >> 31);
    }
    *term = bits >> 31 ? -magnitude : magnitude;
    return shift / SUM_DIGIT_BITS;
}

/* A word of a tile's partial record. */
SHARED_CODE uint64_t sum_word(const int64_t tallies[SUM_TALLIES], uint64_t count, unsigned word)
{
    int64_t limb = 0;

    if (word >= SUM_WORD_SPECIAL)
        return word - SUM_WORD_SPECIAL < 3 ? (uint64_t)tallies[SUM_GROUPS + word - SUM_WORD_SPECIAL]
                                           : 0;
    if (word == SUM_WORD_COUNT)
        return count;
    for (unsigned digit = 0; digit < SUM_SPREAD && digit <= word; digit++) {
        /* The top digit keeps the sign. */
        const int64_t above =
            word - digit < SUM_GROUPS ? tallies[word - digit] >> digit * SUM_DIGIT_BITS : 0;

        limb += digit + 1 < SUM_SPREAD ? above & 0xFFFF : above;
    }
    return (uint64_t)limb;
}

extern const struct cuda_code sum_cuda;

#endif
