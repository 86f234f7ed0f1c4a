/* libavcodec's context for one video, and the memory that it is charged. */
#ifndef KERNELS_ENGINES_VIDEO_DECODER_H
#define KERNELS_ENGINES_VIDEO_DECODER_H

#include "kernels/engines/video/device.h"
#include "kernels/engines/video/library.h"
#include "kernels/engines/video/stream.h"

/* The caller sets the first two members, and the rest start as zeros. It must not move. */
struct video_decoder {
    struct video_settings settings;
    const struct video_device_calls *cuda; /* NULL on the CPU backend */
    struct video_device device;
    AVCodecContext *context; /* NULL while it is closed */
    uint64_t allowed_bytes;
    uint64_t wanted_bytes; /* It would need this for the last picture that it was asked to admit. */
    /* The most that its surfaces have been allowed, and that one frame for a job has. */
    uint64_t surfaces_bytes;
    uint64_t frame_bytes;
    struct error refusal; /* This is why it has rejected a picture's size. */
};

extern const enum AVCodecID video_codec_ids[VIDEO_CODECS];

static inline enum video_codec decoder_codec(const struct video_decoder *decoder)
{
    return (enum video_codec)decoder->settings.options[DECODE_CODEC].choice;
}

enum status video_decoder_open(struct video_decoder *decoder, const struct header_bytes *config,
                               struct error *error);
void video_decoder_close(struct video_decoder *decoder);

/* Whether the frame has no pixels, because its packet was too damaged to be given to NVDEC. */
bool video_frame_is_placeholder(const AVFrame *frame);

/* Fails, and sets `refusal`, if such frames are past a limit or need more memory than is allowed.
 */
enum status video_decoder_admit(struct video_decoder *decoder, enum AVPixelFormat format, int width,
                                int height);

#endif
