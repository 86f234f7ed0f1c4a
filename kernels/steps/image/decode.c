/* An engine does this step's work, so it has no op. See kernels/engines/engine.h. */
#include "kernels/steps/step.h"

/* A plan is compiled for the picture that the file's header gives, so that is both `in` and `out`.
 */
static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    char text[SHAPE_TEXT_BYTES];

    (void)options, (void)out;
    if (in->format == FORMAT_GRAY || in->format == FORMAT_RGB)
        return STATUS_OK;
    return failure(error, STATUS_BAD_SHAPE,
                   "decode makes gray or rgb, not %s: give the format, width and height of the "
                   "picture in the file",
                   shape_text(in, text));
}

const struct step_kind step_decode = {.spec = &decode_spec, .runs_on_engine = true, .shape = shape};
