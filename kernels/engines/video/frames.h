/* Turns libavcodec's frames into pictures that steps can read. */
#ifndef KERNELS_ENGINES_VIDEO_FRAMES_H
#define KERNELS_ENGINES_VIDEO_FRAMES_H

#include "kernels/engines/video/device.h"
#include "kernels/engines/video/library.h"
#include "kernels/engines/video/stream.h"

/* All zeros is a buffer that has no memory yet. */
struct frame_buffer {
    uint8_t *pixels; /* in device memory */
    uint64_t size;
};

/* The layout of a frame's own samples, even if they are on the GPU. */
enum AVPixelFormat frames_pixel_format(const AVFrame *frame);

/* The upright picture that such a frame becomes. `options` are those of decode. */
enum status frames_choose_shape(const struct option_value *options,
                                const AVPixFmtDescriptor *layout, int width, int height,
                                struct shape *shape, struct error *error);

/* Gives a picture in YUV the matrix and the range of the options, the frame or the packet,
 * whichever is the first to have them. */
void frames_set_colours(struct shape *shape, const struct option_value *options,
                        const AVFrame *frame, const struct packet *packet);

/* Writes the picture to the buffer, which grows if it must. `cuda` is NULL on the CPU backend. */
enum status frames_copy(const struct video_settings *settings,
                        const struct video_device_calls *cuda, const struct video_device *device,
                        const AVFrame *frame, const struct shape *shape,
                        struct frame_buffer *buffer, struct error *error);

void frames_free_buffer(struct backend *backend, struct frame_buffer *buffer);

#endif
