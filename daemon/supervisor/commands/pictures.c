#include "daemon/supervisor/commands/pictures.h"

#include "proto/image_header.h"
#include "proto/util/base64.h"

#include <inttypes.h>
#include <stdlib.h>

/* Returns the bytes, which the caller frees, or NULL if memory runs out. */
static uint8_t *read_file(const struct item *item, const char *data)
{
    uint8_t *file = malloc(item->shape.size + 1);
    struct error unused;
    size_t size = 0;

    if (file)
        (void)base64_decode(data, file, &size, &unused);
    return file;
}

static enum status read_header(struct image_header *header, const uint8_t *file, uint64_t size,
                               const struct settings *settings, struct error *error)
{
    const enum image_format format = image_format_of(file, size);

    /* The operator may have turned a format off so that nothing parses it. */
    if (format != IMAGE_FORMATS && !(settings->image_formats.formats >> format & 1))
        return failure(error, STATUS_DENIED,
                       "the file's format is %s, which the daemon's --image-formats leaves out",
                       image_format_names[format]);
    return image_header_read(header, file, size, error);
}

enum status picture_of_file(struct shape *picture, const struct item *item, const char *data,
                            const struct settings *settings, struct error *error)
{
    struct image_header header;
    char text[SHAPE_TEXT_BYTES];

    if (item->stack)
        return failure(error, STATUS_BAD_REQUEST,
                       "decode takes one file in a job, not a stack: send a request for each");
    if (item->shape.format != FORMAT_BYTES)
        return failure(error, STATUS_BAD_SHAPE,
                       "decode takes the bytes of an image file, not %s: leave out the format and "
                       "the size, or leave out decode",
                       shape_text(&item->shape, text));

    uint8_t *file = read_file(item, data);
    if (!file)
        return failure_memory(error);

    const enum status status = read_header(&header, file, item->shape.size, settings, error);
    free(file);
    if (status)
        return status;
    *picture = image_header_shape(&header);
    return picture_check(picture, settings, error);
}

enum status picture_check(const struct shape *picture, const struct settings *settings,
                          struct error *error)
{
    char text[SHAPE_TEXT_BYTES];

    if (picture->format != FORMAT_GRAY && picture->format != FORMAT_RGB)
        return failure(error, STATUS_BAD_SHAPE,
                       "the pipeline decodes, so give the picture's \"format\" (gray or rgb), "
                       "\"width\" and \"height\" in place of %s",
                       picture->format == FORMAT_BYTES ? "the file's bytes"
                                                       : shape_text(picture, text));
    if ((uint64_t)picture->width * picture->height > settings->image_pixels)
        return failure(error, STATUS_LIMIT,
                       "the picture is %ux%u, and the daemon's --image-pixels allows %" PRIu64
                       " pixels",
                       picture->width, picture->height, settings->image_pixels);
    return STATUS_OK;
}

enum status picture_suggest_decode(const struct item *item, const char *data, struct error *error)
{
    if (error->status != STATUS_BAD_SHAPE || item->shape.format != FORMAT_BYTES || item->stack)
        return error_status(error);

    uint8_t *file = read_file(item, data);
    const enum image_format format = file ? image_format_of(file, item->shape.size) : IMAGE_FORMATS;
    free(file);
    if (format == IMAGE_FORMATS)
        return STATUS_BAD_SHAPE;
    return failure(error, STATUS_BAD_SHAPE,
                   "%s; the data is a %s file, so add decode as the first step", error->message,
                   image_format_titles[format]);
}
