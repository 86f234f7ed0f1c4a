/* The files that the operator lets `decode` read. */
#ifndef DAEMON_CONFIG_IMAGE_LIMITS_H
#define DAEMON_CONFIG_IMAGE_LIMITS_H

#include "proto/image_header.h"

struct image_limits {
    uint32_t formats; /* a bit for each image_format */
    uint64_t pixels;
};

enum status image_limits_check_size(struct image_limits limits, uint32_t width, uint32_t height,
                                    struct error *error);

/* This is image_header_read, for a file within the limits. A format that is left out is not parsed.
 */
enum status image_limits_read_header(struct image_limits limits, struct image_header *header,
                                     const uint8_t *file, uint64_t size, struct error *error);

#endif
