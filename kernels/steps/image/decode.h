/* decode: an image file to a picture, or with a codec, a video's packets to frames. */
#ifndef KERNELS_STEPS_IMAGE_DECODE_H
#define KERNELS_STEPS_IMAGE_DECODE_H

/* The columns are our name, libavcodec's, and whether NVDEC is asked. It is not for MJPEG, where it
 * is slower than a core, or for AV1, which libavcodec gives to another decoder. */
#define VIDEO_CODEC_TABLE(X)                                                                       \
    X(h264, H264, true)                                                                            \
    X(hevc, HEVC, true)                                                                            \
    X(vp8, VP8, true)                                                                              \
    X(vp9, VP9, true)                                                                              \
    X(av1, AV1, false)                                                                             \
    X(mjpeg, MJPEG, false)                                                                         \
    X(mpeg2, MPEG2VIDEO, true)                                                                     \
    X(mpeg4, MPEG4, true)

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
