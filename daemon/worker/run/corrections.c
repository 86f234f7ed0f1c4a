#include "daemon/worker/run/corrections.h"

#include <math.h>

/* An estimate that is off by less than this is about right. */
#define TOLERANCE 1.3F

void corrections_init(struct corrections *corrections)
{
    *corrections = (struct corrections){0};
    for (unsigned i = 0; i <= CORRECTION_OF_COPIES; i++) {
        corrections->factors[i] = 1;
        corrections->excesses[i] = TOLERANCE;
    }
}

static float clamp(float factor)
{
    return fminf(fmaxf(factor, 1.0F / CORRECTION_MAX), CORRECTION_MAX);
}

bool corrections_learn(struct corrections *corrections, uint64_t which, float ratio)
{
    bool is_settled = true;

    for (; which; which &= which - 1) {
        const int i = __builtin_ctzll(which);
        /* Anything can delay one batch, so a factor rises only as far as two in a row agree. */
        const float agreed = fminf(ratio, corrections->excesses[i]);
        const bool is_close = agreed < TOLERANCE && agreed > 1 / TOLERANCE;
        const float before = corrections->factors[i];
        const float wanted = clamp(before * ratio) / before;
        const float after = clamp(before * (is_close ? sqrtf(agreed) : agreed));

        corrections->factors[i] = after;
        corrections->excesses[i] = fmaxf(ratio * before / after, TOLERANCE);
        is_settled &= wanted < TOLERANCE && wanted > 1 / TOLERANCE;
    }
    return is_settled;
}
