#include "client/lib/image_file.h"

#include "client/lib/errors.h"
#include "proto/image_header.h"

static enum status read_picture(const void *file, uint64_t size, struct shape *picture,
                                struct error *error)
{
    struct image_header header;

    if (image_header_read(&header, size ? file : "", size, error))
        return error_status(error);
    *picture = image_header_shape(&header);
    return STATUS_OK;
}

enum status image_file_of_job(const struct cubatch_job *job, struct shape *picture,
                              struct error *error)
{
    const struct cubatch_input *file = job->input;

    if (job->extension && job->extension->stack)
        return failure(error, STATUS_BAD_REQUEST,
                       "decode takes one file in a job, not a stack: use a job for each");
    if (file->buffer)
        return failure(error, STATUS_BAD_REQUEST,
                       "decode cannot read a file in a resident buffer: give it in host memory");
    if (file->size && !file->data)
        return failure(error, STATUS_BAD_REQUEST,
                       "the pipeline decodes, so the job needs the file's data, or else the "
                       "picture's format, width and height");
    return read_picture(file->data, file->size, picture, error);
}

int cubatch_image_shape(const void *file, uint64_t size, struct cubatch_shape *shape)
{
    struct error *error = last_error();
    struct shape picture;

    if (!shape || (size && !file))
        return failure(error, STATUS_BAD_REQUEST, "an argument is NULL");
    if (read_picture(file, size, &picture, error))
        return error_status(error);
    *shape = (struct cubatch_shape){picture.format, picture.width, picture.height, picture.channels,
                                    picture.size};
    return STATUS_OK;
}
