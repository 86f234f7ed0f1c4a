/* An engine does this step's work, so it has no op. See kernels/engines/engine.h for
 * images, and kernels/engines/video/stream.h for video. */
#include "kernels/steps/image/decode.h"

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

static enum status check(const struct option_value *options, struct error *error)
{
    for (unsigned i = DECODE_ROTATE; i < DECODE_OPTIONS; i++)
        if (options[i].is_given && !options[DECODE_CODEC].is_given)
            return failure(error, STATUS_BAD_PIPELINE, "%s is only for a video, so give its codec",
                           decode_spec.options[i].name);
    return STATUS_OK;
}

const struct step_kind step_decode = {
    .spec = &decode_spec, .runs_on_engine = true, .check = check, .shape = shape};

static enum status shape_frame(const struct option_value *options, const struct shape *in,
                               struct shape *out, struct error *error)
{
    (void)out;
    if (shape_family(in) == FAMILY_PIXELS || shape_family(in) == FAMILY_YUV)
        return STATUS_OK;
    return failure(
        error, STATUS_BAD_SHAPE,
        "decode=%s takes a video's packets: send them with cubatch_video_send, map_video "
        "or cubatch run. To describe its results, give a frame's format and size",
        video_codec_names[options[DECODE_CODEC].choice]);
}

/* A frame is decoded before its job starts, and is then the job's input. So no plan keeps this. */
const struct step_kind step_decode_video = {.spec = &decode_spec, .shape = shape_frame};
