#include "daemon/supervisor/commands/pictures.h"

#include "daemon/config/image_limits.h"
#include "proto/util/base64.h"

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

static struct image_limits limits_of(const struct settings *settings)
{
    return (struct image_limits){settings->image_formats.formats, settings->image_pixels};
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

    const enum status status =
        image_limits_read_header(limits_of(settings), &header, file, item->shape.size, error);
    free(file);
    if (status)
        return status;
    *picture = image_header_shape(&header);
    return STATUS_OK;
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
    return image_limits_check_size(limits_of(settings), picture->width, picture->height, error);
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
