#include "kernels/steps/image/window.h"

static enum status parse(void *window, const struct step_arguments *arguments, struct error *error)
{
    return window_parse(window, WINDOW_ERODE, arguments, NULL, error);
}

const struct step_kind step_erode = {.name = "erode", WINDOW_STEP_FIELDS};
