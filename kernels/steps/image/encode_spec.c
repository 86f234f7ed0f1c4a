#include "kernels/steps/image/encode.h"

#include "kernels/steps/spec.h"

const struct step_spec encode_spec = {
    .name = "encode",
    .summary = "an image as the bytes of a JPEG file",
    .options =
        {
            [ENCODE_FORMAT] = {"format", NULL, OPTION_CHOICE, OPTION_REQUIRED,
                               .choices = CHOICES("jpeg")},
            [ENCODE_QUALITY] = {"quality", "Q", OPTION_INTEGER, OPTION_KEYED | OPTION_PER_JOB, "90",
                                .least = 1, .most = 100},
        },
};
