#include "daemon/worker/run/corrections.h"

#include <math.h>

/* Some time does not shrink with the work, such as a launch's. Without an upper limit, the worker
 * would cut such work ever smaller. */
#define FACTOR_MAX 64.0F
#define FACTOR_MIN (1 / 64.0F)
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

bool corrections_learn(struct corrections *corrections, uint64_t which, float ratio)
{
    bool is_settled = true;

    for (; which; which &= which - 1) {
        const int i = __builtin_ctzll(which);
        /* Anything can delay one batch, so a factor rises only as far as two in a row agree. */
        const float agreed = fminf(ratio, corrections->excesses[i]);
        const bool is_close = agreed < TOLERANCE && agreed > 1 / TOLERANCE;
        const float before = corrections->factors[i];
        const float wanted = fminf(fmaxf(before * ratio, FACTOR_MIN), FACTOR_MAX) / before;
        const float after =
            fminf(fmaxf(before * (is_close ? sqrtf(agreed) : agreed), FACTOR_MIN), FACTOR_MAX);

        corrections->factors[i] = after;
        corrections->excesses[i] = fmaxf(ratio * before / after, TOLERANCE);
        is_settled &= wanted < TOLERANCE && wanted > 1 / TOLERANCE;
    }
    return is_settled;
}
