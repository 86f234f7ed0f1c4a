#include "kernels/steps/spec.h"

const struct step_spec decode_spec = {
    .name = "decode",
    .summary = "an upright gray or RGB image from a JPEG, PNG, WebP, BMP, TIFF or GIF file",
};
