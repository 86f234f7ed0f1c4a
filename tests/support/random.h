/* Seeded random numbers, the same on every machine. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* The high half of a 64-bit linear congruential generator. */
static inline uint32_t random_next(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*seed >> 32);
}

static inline uint32_t random_below(uint64_t *seed, uint32_t limit)
{
    return random_next(seed) % limit;
}

static inline void random_fill(uint64_t *seed, uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(random_next(seed) >> 24);
}

/* Short runs within a random band of values, so that no field of `stats` is a foregone result. */
static inline void random_fill_runs(uint64_t *seed, uint8_t *bytes, size_t size)
{
    const uint32_t low = random_below(seed, 200);
    const uint32_t span = 1 + random_below(seed, 256 - low);

    for (size_t i = 0; i < size; i++)
        bytes[i] =
            i && random_below(seed, 2) ? bytes[i - 1] : (uint8_t)(low + random_below(seed, span));
}

#endif
