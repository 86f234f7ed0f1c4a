#include "client/cli/formats/picture.h"

#include "client/cli/formats/frame.h"

#include <stdlib.h>
#include <string.h>

#define FIXED_ONE (1 << 16)

static const enum AVPixelFormat pixel_formats[] = {[CUBATCH_GRAY] = AV_PIX_FMT_GRAY8,
                                                   [CUBATCH_RGB] = AV_PIX_FMT_RGB24,
                                                   [CUBATCH_I420] = AV_PIX_FMT_YUV420P,
                                                   [CUBATCH_I422] = AV_PIX_FMT_YUV422P,
                                                   [CUBATCH_I444] = AV_PIX_FMT_YUV444P};

struct orientation picture_orientation(const uint8_t *data, size_t size)
{
    int32_t matrix[9];

    if (size < sizeof matrix)
        return (struct orientation){0};
    memcpy(matrix, data, sizeof matrix);

    /* The first row says where the picture's x axis goes. */
    const bool is_mirrored = (int64_t)matrix[0] * matrix[4] < (int64_t)matrix[1] * matrix[3];
    const int64_t x = is_mirrored ? -(int64_t)matrix[0] : matrix[0];
    const int64_t y = matrix[1];

    if (llabs(x) >= llabs(y))
        return (struct orientation){x < 0 ? 180 : 0, is_mirrored};
    return (struct orientation){y > 0 ? 90 : 270, is_mirrored};
}

uint32_t picture_matrix(enum AVColorSpace space)
{
    if (space == AVCOL_SPC_BT2020_NCL || space == AVCOL_SPC_BT2020_CL)
        return CUBATCH_BT2020;
    return space == AVCOL_SPC_BT709 || space == AVCOL_SPC_SMPTE240M ? CUBATCH_BT709 : CUBATCH_BT601;
}

/* Some formats differ from another only in that they have full range. libswscale would change their
 * range, so it is given the other format. */
static enum AVPixelFormat without_range(enum AVPixelFormat format)
{
    static const enum AVPixelFormat pairs[][2] = {{AV_PIX_FMT_YUVJ420P, AV_PIX_FMT_YUV420P},
                                                  {AV_PIX_FMT_YUVJ422P, AV_PIX_FMT_YUV422P},
                                                  {AV_PIX_FMT_YUVJ444P, AV_PIX_FMT_YUV444P},
                                                  {AV_PIX_FMT_YUVJ440P, AV_PIX_FMT_YUV440P},
                                                  {AV_PIX_FMT_YUVJ411P, AV_PIX_FMT_YUV411P}};

    for (size_t i = 0; i < sizeof pairs / sizeof pairs[0]; i++)
        if (format == pairs[i][0])
            return pairs[i][1];
    return format;
}

static enum cubatch_format choose_format(const AVPixFmtDescriptor *layout, bool as_image,
                                         bool is_sideways)
{
    if ((layout->flags & (AV_PIX_FMT_FLAG_RGB | AV_PIX_FMT_FLAG_PAL)) ||
        strncmp(layout->name, "xyz", 3) == 0)
        return CUBATCH_RGB;
    if (layout->nb_components < 3)
        return CUBATCH_GRAY;
    if (as_image)
        return CUBATCH_RGB;
    if (layout->log2_chroma_w && layout->log2_chroma_h)
        return CUBATCH_I420;
    /* The daemon has no format whose chroma is halved only vertically. */
    return layout->log2_chroma_w && !is_sideways ? CUBATCH_I422 : CUBATCH_I444;
}

static bool make_room(struct picture *picture, const AVFrame *frame, enum AVPixelFormat format)
{
    if (!picture->converted && !(picture->converted = av.av_frame_alloc()))
        return false;

    AVFrame *converted = picture->converted;
    if (converted->data[0] && converted->width == frame->width &&
        converted->height == frame->height && converted->format == format)
        return true;
    av.av_frame_unref(converted);
    converted->width = frame->width;
    converted->height = frame->height;
    converted->format = format;
    return av.av_frame_get_buffer(converted, 0) >= 0;
}

static bool convert(struct picture *picture, const AVFrame *frame, const char *name,
                    struct problem *problem)
{
    static const int spaces[] = {[CUBATCH_BT601] = SWS_CS_ITU601,
                                 [CUBATCH_BT709] = SWS_CS_ITU709,
                                 [CUBATCH_BT2020] = SWS_CS_BT2020};
    const enum AVPixelFormat format = pixel_formats[picture->shape.format];

    if (!make_room(picture, frame, format))
        return fail(problem, "out of memory");
    picture->scaler = av.sws_getCachedContext(picture->scaler, frame->width, frame->height,
                                              without_range(frame->format), frame->width,
                                              frame->height, format, SWS_BICUBIC, NULL, NULL, NULL);
    if (picture->scaler && format == AV_PIX_FMT_RGB24) {
        const int *matrix = av.sws_getCoefficients(spaces[picture->shape.matrix]);

        /* This fails only if the source is not YUV, and then it is not needed. */
        (void)av.sws_setColorspaceDetails(picture->scaler, matrix,
                                          picture->shape.range == CUBATCH_FULL_RANGE, matrix, 1, 0,
                                          FIXED_ONE, FIXED_ONE);
    }
    picture->frame = picture->converted;
    return (picture->scaler &&
            av.sws_scale(picture->scaler, (const uint8_t *const *)frame->data, frame->linesize, 0,
                         frame->height, picture->converted->data,
                         picture->converted->linesize) > 0) ||
           fail(problem, "libswscale cannot convert its pixel format, %s", name);
}

bool picture_take(struct picture *picture, const AVFrame *frame, const struct video_info *info,
                  bool as_image, struct problem *problem)
{
    const AVPixFmtDescriptor *layout = av.av_pix_fmt_desc_get(frame->format);
    const AVFrameSideData *display = av.av_frame_get_side_data(frame, AV_FRAME_DATA_DISPLAYMATRIX);
    const enum AVPixelFormat format = without_range(frame->format);
    struct cubatch_job *shape = &picture->shape;

    if (!layout || (uint32_t)frame->width - 1 >= SIDE_MAX ||
        (uint32_t)frame->height - 1 >= SIDE_MAX)
        return fail(problem, "a frame is %dx%d, and a side must be 1 to %u pixels", frame->width,
                    frame->height, SIDE_MAX);
    picture->orientation =
        display ? picture_orientation(display->data, (size_t)display->size) : info->orientation;

    const bool is_sideways = picture->orientation.rotation % 180;
    *shape = (struct cubatch_job){
        .format = choose_format(layout, as_image, is_sideways),
        .width = (uint32_t)(is_sideways ? frame->height : frame->width),
        .height = (uint32_t)(is_sideways ? frame->width : frame->height),
        .matrix = frame->colorspace == AVCOL_SPC_UNSPECIFIED ? info->matrix
                                                             : picture_matrix(frame->colorspace),
        .range = frame->color_range == AVCOL_RANGE_JPEG || format != frame->format
                     ? CUBATCH_FULL_RANGE
                 : frame->color_range == AVCOL_RANGE_MPEG ? CUBATCH_LIMITED_RANGE
                                                          : info->range};
    picture->frame = frame;
    if (format != pixel_formats[shape->format] && !convert(picture, frame, layout->name, problem))
        return false;
    if (shape->format == CUBATCH_GRAY || shape->format == CUBATCH_RGB)
        shape->matrix = shape->range = 0;
    return true;
}

struct plane {
    const uint8_t *pixels;
    ptrdiff_t width;
    ptrdiff_t height;
    ptrdiff_t across; /* These are the bytes from a pixel to its right and lower neighbours. */
    ptrdiff_t down;
};

static struct plane turn(struct plane plane, struct orientation orientation)
{
    for (unsigned angle = 0; angle < orientation.rotation; angle += 90)
        plane = (struct plane){plane.pixels + (plane.height - 1) * plane.down, plane.height,
                               plane.width, -plane.down, plane.across};
    if (orientation.is_mirrored) {
        plane.pixels += (plane.width - 1) * plane.across;
        plane.across = -plane.across;
    }
    return plane;
}

static uint8_t *write_plane(const struct plane *plane, ptrdiff_t channels, uint8_t *out)
{
    for (ptrdiff_t y = 0; y < plane->height; y++) {
        const uint8_t *row = plane->pixels + y * plane->down;

        if (plane->across == channels) {
            out = mempcpy(out, row, (size_t)(plane->width * channels));
            continue;
        }
        for (ptrdiff_t x = 0; x < plane->width; x++)
            for (ptrdiff_t channel = 0; channel < channels; channel++)
                *out++ = row[x * plane->across + channel];
    }
    return out;
}

void picture_write(const struct picture *picture, uint8_t *data)
{
    const AVFrame *frame = picture->frame;
    const uint32_t format = picture->shape.format;
    const ptrdiff_t channels = format == CUBATCH_RGB ? 3 : 1;

    for (int i = 0; i < (format == CUBATCH_GRAY || format == CUBATCH_RGB ? 1 : 3); i++) {
        const int shift_x = i && format != CUBATCH_I444;
        const int shift_y = i && format == CUBATCH_I420;
        const struct plane stored = {frame->data[i], (frame->width + shift_x) >> shift_x,
                                     (frame->height + shift_y) >> shift_y, channels,
                                     frame->linesize[i]};
        const struct plane upright = turn(stored, picture->orientation);

        data = write_plane(&upright, channels, data);
    }
}

void picture_close(struct picture *picture)
{
    av.sws_freeContext(picture->scaler);
    av.av_frame_free(&picture->converted);
}
