/* The random numbers of one step on one item. The generator is SplitMix64. Steps draw on the host,
 * while they write their ops, so both backends get the same numbers. */
#ifndef KERNELS_STEPS_DRAWS_H
#define KERNELS_STEPS_DRAWS_H

#include "proto/seed.h"

#define DRAWS_INCREMENT UINT64_C(0x9E3779B97F4A7C15)

struct draws {
    uint64_t state;
};

static inline uint64_t draws_next(struct draws *draws)
{
    uint64_t bits = draws->state += DRAWS_INCREMENT;

    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

/* Returns the number at `index` in the sequence that starts from `key`. */
static inline uint64_t draws_combine(uint64_t key, uint64_t index)
{
    return draws_next(&(struct draws){key + index * DRAWS_INCREMENT});
}

/* `position` counts the random steps before this one. */
static inline struct draws draws_start(struct seed seed, uint64_t item, unsigned position)
{
    const uint64_t of_item = draws_combine(draws_combine(seed.value, 0), seed.index + item);

    return (struct draws){draws_combine(of_item, position)};
}

/* From `low` to before `high`, or exactly `low` if they are equal. */
static inline double draws_uniform(struct draws *draws, double low, double high)
{
    return low + (high - low) * ((double)(draws_next(draws) >> 11) * 0x1p-53);
}

/* `count` is at most 2^24. */
static inline uint32_t draws_below(struct draws *draws, uint32_t count)
{
    return (uint32_t)((draws_next(draws) >> 24) * count >> 40);
}

#endif
