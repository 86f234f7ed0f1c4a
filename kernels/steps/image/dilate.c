#include "kernels/steps/image/window.h"

static enum status parse(void *window, const struct step_arguments *arguments, struct error *error)
{
    return window_parse(window, WINDOW_DILATE, arguments, NULL, error);
}

const struct step_kind step_dilate = {.name = "dilate", WINDOW_STEP_FIELDS};
