/* Operations on 32-bit words that each backend has its own way to do. */
#ifndef KERNELS_STEPS_WORDS_H
#define KERNELS_STEPS_WORDS_H

#include "kernels/backend/op.h"

#ifdef __CUDA_ARCH__
#define ON_EITHER(gpu, cpu) (gpu)
#else
#define ON_EITHER(gpu, cpu) (cpu)
#endif

/* The functions named word_ are atomic on the GPU. On the CPU they are not, so they are for serial
 * steps, where one thread at a time has the item. */
SHARED_CODE uint32_t word_load(const uint32_t *word)
{
    return ON_EITHER(*(const volatile uint32_t *)word, *word);
}

/* Returns whether the word was `expected`, and so has been replaced. */
SHARED_CODE int word_replace(uint32_t *word, uint32_t expected, uint32_t value)
{
    return ON_EITHER(atomicCAS(word, expected, value) == expected,
                     *word == expected && (*word = value, 1));
}

/* Returns the old value. */
SHARED_CODE uint32_t word_add(uint32_t *word, uint32_t value)
{
    return ON_EITHER(atomicAdd(word, value), (*word += value) - value);
}

SHARED_CODE void word_lower(uint32_t *word, uint32_t value)
{
    if (value < word_load(word))
        (void)ON_EITHER(atomicMin(word, value), *word = value);
}

SHARED_CODE void word_raise(uint32_t *word, uint32_t value)
{
    if (value > word_load(word))
        (void)ON_EITHER(atomicMax(word, value), *word = value);
}

/* The first two need a set bit. */
SHARED_CODE uint32_t bits_lowest(uint32_t bits)
{
    return (uint32_t)ON_EITHER(__ffs((int)bits) - 1, __builtin_ctz(bits));
}

SHARED_CODE uint32_t bits_highest(uint32_t bits)
{
    return 31 - (uint32_t)ON_EITHER(__clz((int)bits), __builtin_clz(bits));
}

SHARED_CODE uint32_t bits_count(uint32_t bits)
{
    return (uint32_t)ON_EITHER(__popc(bits), __builtin_popcount(bits));
}

SHARED_CODE uint32_t bits_lowest_run(uint32_t bits)
{
    return bits & ~(bits + (bits & (0 - bits)));
}

#undef ON_EITHER

#endif
