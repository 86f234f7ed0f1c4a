#include "daemon/config/image_limits.h"

#include <inttypes.h>

enum status image_limits_check_size(struct image_limits limits, uint32_t width, uint32_t height,
                                    struct error *error)
{
    if ((uint64_t)width * height > limits.pixels)
        return failure(error, STATUS_LIMIT,
                       "the picture is %" PRIu32 "x%" PRIu32
                       ", and the daemon's --image-pixels allows %" PRIu64 " pixels",
                       width, height, limits.pixels);
    return STATUS_OK;
}

static enum status check_format(struct image_limits limits, unsigned format, struct error *error)
{
    if (format < IMAGE_FORMATS && !(limits.formats >> format & 1))
        return failure(error, STATUS_DENIED,
                       "the file's format is %s, which the daemon's --image-formats leaves out",
                       image_format_names[format]);
    return STATUS_OK;
}

enum status image_limits_read_header(struct image_limits limits, struct image_header *header,
                                     const uint8_t *file, uint64_t size, struct error *error)
{
    /* The second check is for a client that changes the file meanwhile. */
    if (check_format(limits, image_format_of(file, size), error) ||
        image_header_read(header, file, size, error) || check_format(limits, header->format, error))
        return error_status(error);
    return image_limits_check_size(limits, header->width, header->height, error);
}
