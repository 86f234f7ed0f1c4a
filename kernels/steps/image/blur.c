/* blur: a Gaussian, with OpenCV's weights for 8-bit images. */
#include "kernels/steps/image/window.h"

#include <math.h>
#include <string.h>

#define ONE (1 << WINDOW_WEIGHT_BITS)
#define SIGMA_MAX 1e6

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

static enum status parse(void *untyped, const struct step_arguments *arguments, struct error *error)
{
    struct window_parameters *window = untyped;
    double sigma = 0;

    if (window_parse(window, WINDOW_BLUR, arguments, "sigma", error) ||
        (arguments->count > 1 &&
         step_parse_number(arguments->items[1].value, 0, SIGMA_MAX, false, &sigma, error)))
        return error_status(error);
    if (window->side % 2 == 0)
        return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is even, and the side must be odd",
                       arguments->items[0].value);
    if (sigma == 0 && window->side / 2U < sizeof fixed_weights / sizeof fixed_weights[0])
        memcpy(window->weights, fixed_weights[window->side / 2], sizeof fixed_weights[0]);
    else
        weigh(window, sigma > 0 ? sigma : 0.15 * window->side + 0.35);
    return STATUS_OK;
}

const struct step_kind step_blur = {.name = "blur", WINDOW_STEP_FIELDS};
