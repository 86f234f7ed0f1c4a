/* Turns a frame from libavcodec into an upright picture in one of the daemon's formats. */
#ifndef CLIENT_CLI_FORMATS_PICTURE_H
#define CLIENT_CLI_FORMATS_PICTURE_H

#include "client/cli/formats/demuxer.h"
#include "client/cli/formats/ffmpeg.h"

#include <cubatch.h>

/* Start with zeros. */
struct picture {
    struct SwsContext *scaler;
    AVFrame *converted;
    const AVFrame *frame; /* This has the pixels, before they are turned. */
    struct orientation orientation;
    struct cubatch_job shape; /* This has the upright size, the format, matrix and range. */
};

/* `data` is FFmpeg's display matrix. Other angles become the nearest multiple of 90 degrees. */
struct orientation picture_orientation(const uint8_t *data, size_t size);

uint32_t picture_matrix(enum AVColorSpace space);

/* Converts the frame if it must. With `as_image`, the picture is gray or RGB. The frame must last
 * until picture_write has been called. */
bool picture_take(struct picture *picture, const AVFrame *frame, const struct video_info *info,
                  bool as_image, struct problem *problem);

/* Writes the planes without padding. */
void picture_write(const struct picture *picture, uint8_t *data);
void picture_close(struct picture *picture);

#endif
