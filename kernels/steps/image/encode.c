/* An engine does this step's work, so it has no op. See kernels/engines/image/encoder.h. */
#include "kernels/steps/step.h"

#define JPEG_SIDE_MAX 65500U
#define HEADER_BYTES 1024U
/* At quality 100, noise of only black and white takes almost 2 bytes for each sample. */
#define SAMPLE_BYTES 3U

/* The shape has the most bytes that the file can have. */
static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    /* A file has whole blocks of 16x16 pixels, and its two chroma planes have a quarter each. */
    const uint64_t pixels = round_up(in->width, 16) * round_up(in->height, 16);
    const uint64_t samples = in->format == FORMAT_GRAY ? pixels : pixels + pixels / 2;
    char text[SHAPE_TEXT_BYTES];

    (void)options;
    if (step_require_image("encode", in, true, error))
        return error_status(error);
    if (in->width > JPEG_SIDE_MAX || in->height > JPEG_SIDE_MAX)
        return failure(error, STATUS_LIMIT,
                       "a JPEG picture has at most %u pixels a side: resize or crop the %s first",
                       JPEG_SIDE_MAX, shape_text(in, text));
    *out = shape_make_run(FORMAT_JPEG, HEADER_BYTES + SAMPLE_BYTES * samples);
    return STATUS_OK;
}

const struct step_kind step_encode = {
    .spec = &encode_spec, .runs_on_engine = true, .encodes = true, .shape = shape};
