/* decode: an image file to a picture, or with a codec, a video's packets to frames. */
#ifndef KERNELS_STEPS_IMAGE_DECODE_H
#define KERNELS_STEPS_IMAGE_DECODE_H

/* The columns are our name, libavcodec's, and whether NVDEC is asked. The last three codecs let a
 * decoder round as it likes, and are quick in software. For AV1 libavcodec has a separate decoder.
 */
#define VIDEO_CODEC_TABLE(X)                                                                       \
    X(h264, H264, true)                                                                            \
    X(hevc, HEVC, true)                                                                            \
    X(vp8, VP8, true)                                                                              \
    X(vp9, VP9, true)                                                                              \
    X(av1, AV1, false)                                                                             \
    X(mjpeg, MJPEG, false)                                                                         \
    X(mpeg2, MPEG2VIDEO, false)                                                                    \
    X(mpeg4, MPEG4, false)

enum video_codec {
#define X(name, ...) CODEC_##name,
    VIDEO_CODEC_TABLE(X)
#undef X
    VIDEO_CODECS
};

extern const char *const video_codec_names[VIDEO_CODECS + 1]; /* ending with NULL */

enum {
    DECODE_CODEC,
    DECODE_ROTATE, /* Its choice is the number of quarter turns. */
    DECODE_FLIP,
    DECODE_MATRIX,
    DECODE_RANGE,
    DECODE_OPTIONS
};

#endif
