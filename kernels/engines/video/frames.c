#include "kernels/engines/video/frames.h"

#include <stdlib.h>

#define UNREADABLE_LAYOUTS                                                                         \
    (AV_PIX_FMT_FLAG_BE | AV_PIX_FMT_FLAG_PAL | AV_PIX_FMT_FLAG_BITSTREAM |                        \
     AV_PIX_FMT_FLAG_FLOAT | AV_PIX_FMT_FLAG_HWACCEL)

enum AVPixelFormat frames_pixel_format(const AVFrame *frame)
{
    return frame->hw_frames_ctx ? ((const AVHWFramesContext *)frame->hw_frames_ctx->data)->sw_format
                                : frame->format;
}

static bool transposes(const struct option_value *options)
{
    return options[DECODE_ROTATE].choice % 2;
}

/* Chroma that no format of ours has, such as that of 4:2:2 on its side, is repeated to 4:4:4. */
static enum format choose_format(const struct option_value *options,
                                 const AVPixFmtDescriptor *layout)
{
    const int across = transposes(options) ? layout->log2_chroma_h : layout->log2_chroma_w;
    const int down = transposes(options) ? layout->log2_chroma_w : layout->log2_chroma_h;

    if (layout->nb_components < 3)
        return FORMAT_GRAY;
    if (layout->flags & AV_PIX_FMT_FLAG_RGB)
        return FORMAT_RGB;
    return across != 1 || down > 1 ? FORMAT_I444 : down ? FORMAT_I420 : FORMAT_I422;
}

enum status frames_choose_shape(const struct option_value *options,
                                const AVPixFmtDescriptor *layout, int width, int height,
                                struct shape *shape, struct error *error)
{
    if (!layout || (layout->flags & UNREADABLE_LAYOUTS) || layout->comp[0].depth < 8 ||
        layout->comp[0].depth + layout->comp[0].shift > 16)
        return failure(error, STATUS_UNSUPPORTED, "the daemon does not read video in the layout %s",
                       layout ? layout->name : "none");
    return shape_of_input(shape, choose_format(options, layout),
                          (uint64_t)(transposes(options) ? height : width),
                          (uint64_t)(transposes(options) ? width : height), 0, 0, 0, error);
}

static uint8_t find_matrix(const AVFrame *frame, const struct packet *packet)
{
    switch (frame->colorspace) {
    case AVCOL_SPC_BT709:
    case AVCOL_SPC_SMPTE240M:
        return MATRIX_BT709;
    case AVCOL_SPC_BT2020_NCL:
    case AVCOL_SPC_BT2020_CL:
        return MATRIX_BT2020;
    case AVCOL_SPC_BT470BG:
    case AVCOL_SPC_SMPTE170M:
    case AVCOL_SPC_FCC:
        return MATRIX_BT601;
    default:
        return packet->matrix;
    }
}

void frames_set_colours(struct shape *shape, const struct option_value *options,
                        const AVFrame *frame, const struct packet *packet)
{
    if (shape_family(shape) != FAMILY_YUV)
        return;
    shape->matrix = options[DECODE_MATRIX].is_given ? (uint8_t)options[DECODE_MATRIX].choice
                                                    : find_matrix(frame, packet);
    shape->range = options[DECODE_RANGE].is_given ? (uint8_t)options[DECODE_RANGE].choice
                   : frame->color_range == AVCOL_RANGE_UNSPECIFIED
                       ? packet->range
                       : frame->color_range == AVCOL_RANGE_JPEG;
}

static struct plane_copy describe_copy(const struct option_value *options, const AVFrame *frame,
                                       const struct value *out, unsigned index)
{
    const AVPixFmtDescriptor *layout = libav.av_pix_fmt_desc_get(frames_pixel_format(frame));
    const AVComponentDescriptor *component = &layout->comp[index];
    const unsigned turns = options[DECODE_ROTATE].choice;
    const bool is_rgb = out->shape->format == FORMAT_RGB;
    const bool repeats = index && out->shape->format == FORMAT_I444;
    const struct plane plane = shape_plane(out->shape, is_rgb ? 0 : index);
    const uint64_t pitch = (uint64_t)frame->linesize[component->plane];
    /* libavcodec cannot crop the top and the left of a frame that is on the GPU. */
    const uint64_t start =
        (frame->crop_top >> (index ? layout->log2_chroma_h : 0)) * pitch +
        (frame->crop_left >> (index ? layout->log2_chroma_w : 0)) * (uint64_t)component->step;

    return (struct plane_copy){.from = frame->data[component->plane] + start + component->offset,
                               .to = is_rgb ? out->planes[0] + index : out->planes[index],
                               .from_pitch = pitch,
                               .from_step = (uint32_t)component->step,
                               .to_step = is_rgb ? 3 : 1,
                               .width = is_rgb ? out->shape->width : (uint32_t)plane.row_bytes,
                               .height = (uint32_t)plane.rows,
                               .mirrors_x =
                                   (turns == 1 || turns == 2) != options[DECODE_FLIP].choice,
                               .mirrors_y = turns >= 2,
                               .transposes = transposes(options),
                               .shift_x = repeats ? layout->log2_chroma_w : 0,
                               .shift_y = repeats ? layout->log2_chroma_h : 0,
                               .extra_bits = (uint8_t)(component->depth + component->shift - 8)};
}

static void copy_on_cpu(struct plane_copy copy)
{
    for (uint32_t y = 0; y < copy.height; y++) {
        if (plane_copy_is_plain(&copy))
            memcpy(copy.to + (uint64_t)y * copy.width, copy.from + y * copy.from_pitch, copy.width);
        else
            for (uint32_t x = 0; x < copy.width; x++)
                plane_copy_sample(&copy, x, y);
    }
}

void frames_free_buffer(struct backend *backend, struct frame_buffer *buffer)
{
    struct error unused;

    /* This fails only in a lost context, whose memory ends with the process. */
    if (buffer->pixels)
        (void)backend->calls->release(backend, buffer->pixels, &unused);
    *buffer = (struct frame_buffer){0};
}

static enum status reserve(struct backend *backend, struct frame_buffer *buffer, uint64_t size,
                           struct error *error)
{
    const uint64_t bytes = round_up(size, SLAB_GRANULE_BYTES);
    uint8_t *pixels = NULL;

    if (buffer->size >= size)
        return STATUS_OK;
    frames_free_buffer(backend, buffer);
    if (backend->calls->allocate(backend, bytes, &pixels, error))
        return error_status(error);
    *buffer = (struct frame_buffer){pixels, bytes};
    return STATUS_OK;
}

enum status frames_copy(const struct video_settings *settings,
                        const struct video_device_calls *cuda, const struct video_device *device,
                        const AVFrame *frame, const struct shape *shape,
                        struct frame_buffer *buffer, struct error *error)
{
    struct backend *backend = settings->backend;
    const bool is_on_gpu = cuda && frame->hw_frames_ctx;
    const bool uploads = cuda && !is_on_gpu;
    struct plane_copy copies[PLANES_MAX];

    if (reserve(backend, buffer, shape->size, error))
        return error_status(error);

    uint8_t *pixels = uploads ? malloc(shape->size) : buffer->pixels;
    if (!pixels)
        return failure_memory(error);

    const struct value out = value_packed(shape, pixels);
    for (unsigned i = 0; i < shape->channels; i++) {
        copies[i] = describe_copy(settings->options, frame, &out, i);
        if (!is_on_gpu)
            copy_on_cpu(copies[i]);
    }
    if (!uploads)
        return is_on_gpu ? cuda->copy(device, copies, shape->channels, error) : STATUS_OK;

    const enum status status =
        backend->calls->copy_now(backend, buffer->pixels, pixels, shape->size, error);
    free(pixels);
    return status;
}
