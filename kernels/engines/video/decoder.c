#include "kernels/engines/video/decoder.h"

#include "kernels/engines/video/frames.h"

#include <inttypes.h>

/* What a decoder takes apart from its surfaces. */
#define HARDWARE_OVERHEAD_BYTES (8 * MIB)
/* libavcodec says only for H.264 how many frames a stream refers to. */
#define USUAL_SURFACES 10U
#define SPARE_SURFACES 3U
/* libavcodec takes a buffer for each of NVDEC's frames, and then points the frame at the surface.
 * So the buffer can be a placeholder in host memory. */
#define PLACEHOLDER_BYTES 1

const enum AVCodecID video_codec_ids[VIDEO_CODECS] = {
#define X(name, id, ...) AV_CODEC_ID_##id,
    VIDEO_CODEC_TABLE(X)
#undef X
};

static const bool asks_hardware[VIDEO_CODECS] = {
#define X(name, id, asks) asks,
    VIDEO_CODEC_TABLE(X)
#undef X
};

static uint64_t count_software_surfaces(const struct video_decoder *decoder)
{
    const AVCodecContext *context = decoder->context;

    if (decoder_codec(decoder) == CODEC_h264)
        return (uint64_t)context->refs + (uint64_t)context->has_b_frames + SPARE_SURFACES;
    return decoder_codec(decoder) == CODEC_mjpeg ? 1 : USUAL_SURFACES;
}

/* Neither libavcodec nor NVDEC has a hook for this memory, so it is estimated. NVDEC has a second
 * set of surfaces for its output. A software decoder's are in host memory, and are charged all the
 * same, so that the budget bounds them too. */
static uint64_t estimate_surfaces(const struct video_decoder *decoder,
                                  const AVPixFmtDescriptor *layout, uint64_t width, uint64_t height)
{
    const AVBufferRef *pool = decoder->context->hw_frames_ctx;
    const uint64_t luma =
        round_up(width, 64) * round_up(height, 32) * (layout->comp[0].depth > 8 ? 2 : 1);
    const uint64_t bytes = luma + (2 * luma >> (layout->log2_chroma_w + layout->log2_chroma_h));

    if (!pool)
        return count_software_surfaces(decoder) * bytes;
    return HARDWARE_OVERHEAD_BYTES +
           2 * bytes * (uint64_t)((const AVHWFramesContext *)pool->data)->initial_pool_size;
}

enum status video_decoder_admit(struct video_decoder *decoder, enum AVPixelFormat format, int width,
                                int height)
{
    const AVPixFmtDescriptor *layout = libav.av_pix_fmt_desc_get(format);
    struct error *refusal = &decoder->refusal;
    struct shape shape;

    if ((uint64_t)width * (uint64_t)height > decoder->settings.pixels_max)
        return failure(refusal, STATUS_LIMIT,
                       "the video is %dx%d, and the daemon's --image-pixels allows %" PRIu64
                       " pixels",
                       width, height, decoder->settings.pixels_max);
    if (frames_choose_shape(decoder->settings.options, layout, width, height, &shape, refusal))
        return error_status(refusal);

    const uint64_t surfaces_bytes =
        max_u64(decoder->surfaces_bytes,
                estimate_surfaces(decoder, layout, (uint64_t)width, (uint64_t)height));
    const uint64_t frame_bytes =
        max_u64(decoder->frame_bytes, round_up(shape.size, SLAB_GRANULE_BYTES));
    decoder->wanted_bytes = surfaces_bytes + VIDEO_FRAMES * frame_bytes;
    if (decoder->wanted_bytes > decoder->allowed_bytes)
        return failure(refusal, STATUS_NO_MEMORY,
                       "the decoder of %dx%d frames needs %" PRIu64 " bytes of device memory",
                       width, height, decoder->wanted_bytes);
    decoder->surfaces_bytes = surfaces_bytes;
    decoder->frame_bytes = frame_bytes;
    return STATUS_OK;
}

static void free_placeholders(AVHWFramesContext *frames)
{
    libav.av_buffer_pool_uninit(&frames->pool);
}

bool video_frame_is_placeholder(const AVFrame *frame)
{
    return frame->hw_frames_ctx && frame->buf[0]->size == PLACEHOLDER_BYTES &&
           frame->data[0] == frame->buf[0]->data;
}

/* Describes NVDEC's surfaces, and returns whether it is worth asking. It would resample a picture
 * with an odd side. libavcodec would add three surfaces for frames that its caller keeps. We
 * keep none, so one is margin enough. */
static bool plan_surfaces(AVCodecContext *context)
{
    AVBufferRef *pool = NULL;

    if (!context->hw_device_ctx || (context->width | context->height) % 2 ||
        libav.avcodec_get_hw_frames_parameters(context, context->hw_device_ctx, AV_PIX_FMT_CUDA,
                                               &pool) < 0)
        return false;

    /* NVDEC reads this count later. libavutil would take that many buffers now. */
    AVHWFramesContext *frames = (AVHWFramesContext *)pool->data;
    const int count = frames->initial_pool_size + 1;
    frames->initial_pool_size = 0;
    frames->pool = libav.av_buffer_pool_init(PLACEHOLDER_BYTES, NULL);
    frames->free = free_placeholders;
    if (frames->pool && libav.av_hwframe_ctx_init(pool) == 0)
        frames->initial_pool_size = count;
    else
        libav.av_buffer_unref(&pool);
    context->hw_frames_ctx = pool;
    return pool;
}

/* libavcodec calls this when it knows a picture's size, before it makes surfaces. If NVDEC then
 * rejects the stream, it calls again without that format. The last format is always for software.
 */
static enum AVPixelFormat choose_format(AVCodecContext *context, const enum AVPixelFormat *formats)
{
    bool is_hardware = false;

    libav.av_buffer_unref(&context->hw_frames_ctx);
    for (; formats[1] != AV_PIX_FMT_NONE; formats++)
        is_hardware |= *formats == AV_PIX_FMT_CUDA && plan_surfaces(context);
    if (context->width &&
        video_decoder_admit(context->opaque, *formats, context->width, context->height))
        return AV_PIX_FMT_NONE;
    return is_hardware ? AV_PIX_FMT_CUDA : *formats;
}

/* Returns NULL if this libavcodec has no NVDEC, or cannot load the driver's part of it. */
static AVBufferRef *share_context(const struct cuda_handles *handles)
{
    AVBufferRef *device = libav.av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA);

    if (device)
        memcpy(((AVHWDeviceContext *)device->data)->hwctx, handles, sizeof *handles);
    if (device && libav.av_hwdevice_ctx_init(device) < 0)
        libav.av_buffer_unref(&device);
    return device;
}

enum status video_decoder_open(struct video_decoder *decoder, const struct header_bytes *config,
                               struct error *error)
{
    const struct video_settings *settings = &decoder->settings;
    const enum video_codec codec = decoder_codec(decoder);
    const AVCodec *found = libav.avcodec_find_decoder(video_codec_ids[codec]);

    /* Its own decoder of that name has no software. */
    if (!found || strcmp(found->name, "av1") == 0)
        return failure(error, STATUS_UNSUPPORTED, "the daemon's libavcodec has no decoder for %s",
                       video_codec_names[codec]);

    AVCodecContext *context = decoder->context = libav.avcodec_alloc_context3(found);
    if (!context || (config->size && !(context->extradata = libav.av_mallocz(
                                           config->size + AV_INPUT_BUFFER_PADDING_SIZE))))
        return failure_memory(error);
    if (config->size)
        memcpy(context->extradata, config->bytes, config->size);
    context->extradata_size = (int)config->size;
    context->opaque = decoder;
    context->get_format = choose_format;
    context->thread_count = 1;
    context->flags |= AV_CODEC_FLAG_UNALIGNED;
#ifdef AV_HWACCEL_FLAG_UNSAFE_OUTPUT
    /* Without this, libavcodec 60 and later would copy each surface to its placeholder. */
    context->hwaccel_flags |= AV_HWACCEL_FLAG_UNSAFE_OUTPUT;
#endif
    context->has_b_frames = settings->log->reorder_depth;
    /* Its AV1 decoders make their surfaces without a call of choose_format. */
    if (codec == CODEC_av1)
        context->max_pixels = (int64_t)settings->pixels_max;
    if (decoder->cuda && settings->allows_hardware && asks_hardware[codec])
        context->hw_device_ctx = share_context(&decoder->device.handles);

    const int result = libav.avcodec_open2(context, found, NULL);
    if (result == AVERROR(ENOMEM))
        return failure_memory(error);
    return result < 0 ? failure(error, STATUS_BAD_DATA,
                                "the video's configuration is damaged, or is not that of %s",
                                video_codec_names[codec])
                      : STATUS_OK;
}

void video_decoder_close(struct video_decoder *decoder)
{
    if (decoder->context)
        libav.avcodec_free_context(&decoder->context);
}
