/* blur: a Gaussian, with OpenCV's weights for 8-bit images. */
#include "kernels/steps/image/window.h"
#include "kernels/steps/step.h"

#include <math.h>
#include <string.h>

#define ONE (1 << WINDOW_WEIGHT_BITS)

/* With no sigma, the smallest windows have these. */
static const uint16_t fixed_weights[5][5] = {
    {256}, {64, 128}, {16, 64, 96}, {8, 28, 56, 72}, {4, 13, 30, 51, 60}};

/* What rounding takes from one weight goes to the next, and the middle makes up the whole. */
static void weigh(struct window_parameters *window, double sigma)
{
    const int reach = window->side / 2;
    double exact[WINDOW_SIDE_MAX / 2 + 1];
    double total = 1;
    double carried = 0;
    int middle = ONE;

    for (int i = 0; i < reach; i++) {
        exact[i] = exp(-0.5 * pow((reach - i) / sigma, 2));
        total += 2 * exact[i];
    }
    for (int i = 0; i < reach; i++) {
        carried += exact[i] / total * ONE;
        window->weights[i] = (uint16_t)fmax(rint(carried), 0);
        carried -= window->weights[i];
        middle -= 2 * window->weights[i];
    }
    window->weights[reach] = (uint16_t)middle;
}

/* A wide window's weights take far longer than the rest of an op, so the last ones are kept. */
static void find_weights(struct window_parameters *window, double sigma)
{
    static _Thread_local struct window_parameters last;
    static _Thread_local double last_sigma;

    if (last.side != window->side || last_sigma != sigma) {
        last = *window;
        last_sigma = sigma;
        weigh(&last, sigma);
    }
    *window = last;
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    return step_require_image("blur", in, false, error);
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const double sigma = options[WINDOW_SIGMA].number;
    struct window_op *op = untyped;
    struct window_parameters *window = &op->parameters;
    const uint64_t tiles = window_describe(op, WINDOW_BLUR, options[WINDOW_SIDE].number, in, out);

    if (sigma == 0 && window->side / 2U < sizeof fixed_weights / sizeof fixed_weights[0])
        memcpy(window->weights, fixed_weights[window->side / 2], sizeof fixed_weights[0]);
    else
        find_weights(window, sigma > 0 ? sigma : 0.15 * window->side + 0.35);
    return tiles;
}

const struct step_kind step_blur = {WINDOW_STEP_FIELDS(blur)};
