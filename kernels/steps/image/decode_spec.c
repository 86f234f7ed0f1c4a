#include "kernels/steps/image/decode.h"

#include "kernels/steps/spec.h"

const char *const video_codec_names[VIDEO_CODECS + 1] = {
#define X(name, ...) #name,
    VIDEO_CODEC_TABLE(X)
#undef X
};

const struct step_spec decode_spec = {
    .name = "decode",
    .summary = "an upright picture from an image file, or with a codec, from a video's packet",
    .options = {[DECODE_CODEC] = {"codec", NULL, OPTION_CHOICE, .choices = video_codec_names},
                [DECODE_ROTATE] = {"rotate", NULL, OPTION_CHOICE, OPTION_KEYED,
                                   .choices = CHOICES("0", "90", "180", "270")},
                [DECODE_FLIP] = {"flip", NULL, OPTION_CHOICE, OPTION_KEYED,
                                 .choices = CHOICES("none", "h")},
                [DECODE_MATRIX] = {"matrix", NULL, OPTION_CHOICE, OPTION_KEYED,
                                   .choices = CHOICES("bt601", "bt709", "bt2020")},
                [DECODE_RANGE] = {"range", NULL, OPTION_CHOICE, OPTION_KEYED,
                                  .choices = CHOICES("limited", "full")}},
};
