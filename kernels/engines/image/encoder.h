/* Makes a JPEG file of a picture that is on the device, on one core. */
#ifndef KERNELS_ENGINES_IMAGE_ENCODER_H
#define KERNELS_ENGINES_IMAGE_ENCODER_H

#include "kernels/engines/engine.h"
#include "kernels/engines/image/host_buffer.h"

/* How many of a lane's buffers encoder_run uses. */
#define ENCODER_BUFFERS 3U

/* Writes the file of `item->encoding`, and sets its size. */
enum status encoder_run(struct backend *backend, struct host_buffer buffers[ENCODER_BUFFERS],
                        struct engine_item *item);

uint64_t encoder_estimate_ns(const struct shape *picture);

#endif
