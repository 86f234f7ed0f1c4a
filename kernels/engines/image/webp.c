/* WebP, through libwebp. Its demuxer finds the first frame, and brings the decoder with it. */
#include "kernels/engines/image/codec.h"

#include <webp/decode.h>
#include <webp/demux.h>

/* The decoder gets the data in pieces, so that it can be stopped between them. */
#define PIECE_BYTES ((size_t)256 << 10)

#define CALLS(X)                                                                                   \
    X(WebPDemuxInternal)                                                                           \
    X(WebPDemuxGetI)                                                                               \
    X(WebPDemuxGetFrame)                                                                           \
    X(WebPDemuxReleaseIterator)                                                                    \
    X(WebPDemuxDelete)                                                                             \
    X(WebPINewRGB)                                                                                 \
    X(WebPIUpdate)                                                                                 \
    X(WebPIDelete)
DECLARE_LIBRARY(CALLS);

static enum status read_frame(const struct decoding *decoding, const WebPIterator *frame)
{
    size_t pitch = (size_t)decoding->width * 3;
    size_t size = pitch * decoding->height;
    size_t start = (size_t)frame->y_offset * pitch + (size_t)frame->x_offset * 3;
    VP8StatusCode code = VP8_STATUS_SUSPENDED;

    if ((uint32_t)(frame->x_offset + frame->width) > decoding->width ||
        (uint32_t)(frame->y_offset + frame->height) > decoding->height)
        return image_damaged(decoding->error, "WebP", "its first frame is outside its canvas");
    if ((uint32_t)frame->width < decoding->width || (uint32_t)frame->height < decoding->height)
        memset(decoding->pixels, 0, size);

    WebPIDecoder *decoder =
        lib.WebPINewRGB(MODE_RGB, decoding->pixels + start, size - start, (int)pitch);

    if (!decoder)
        return failure_memory(decoding->error);
    for (size_t given = 0; code == VP8_STATUS_SUSPENDED && given < frame->fragment.size &&
                           !decoding_check_stop(decoding);) {
        given +=
            frame->fragment.size - given < PIECE_BYTES ? frame->fragment.size - given : PIECE_BYTES;
        code = lib.WebPIUpdate(decoder, frame->fragment.bytes, given);
    }
    lib.WebPIDelete(decoder);
    if (decoding_check_stop(decoding))
        return STATUS_CANCELLED;
    switch (code) {
    case VP8_STATUS_OK:
        return STATUS_OK;
    case VP8_STATUS_OUT_OF_MEMORY:
        return failure_memory(decoding->error);
    case VP8_STATUS_SUSPENDED:
    case VP8_STATUS_NOT_ENOUGH_DATA:
        return image_damaged(decoding->error, "WebP", "its picture's data is cut short");
    default:
        return image_damaged(decoding->error, "WebP", "its picture's data is not valid");
    }
}

static enum status decode(const struct decoding *decoding)
{
    WebPData data = {decoding->file.start, decoding->file.size};
    WebPDemuxer *demuxer = lib.WebPDemuxInternal(&data, 0, NULL, WEBP_DEMUX_ABI_VERSION);
    WebPIterator frame;
    enum status status;

    if (!demuxer || !lib.WebPDemuxGetFrame(demuxer, 1, &frame)) {
        status = image_damaged(decoding->error, "WebP", "its chunks do not make a picture");
    } else {
        status = decoding_check_shape(decoding, lib.WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH),
                                      lib.WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT), 3);
        if (!status)
            status = read_frame(decoding, &frame);
        lib.WebPDemuxReleaseIterator(&frame);
    }
    lib.WebPDemuxDelete(demuxer);
    return status;
}

const struct codec webp_codec = {
    .library = "libwebpdemux.so.2",
    .package = "libwebpdemux2",
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .decode = decode,
};
