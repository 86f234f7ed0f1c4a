#include "kernels/engines/image/encoder.h"

#include "kernels/engines/image/codec.h"
#include "kernels/engines/image/libraries.h"
#include "kernels/steps/image/convert.h"
#include "kernels/steps/step.h"

enum purpose {
    FOR_FILE,
    FOR_RGB,
    FOR_DOWNLOAD
};

uint64_t encoder_estimate_ns(const struct shape *picture)
{
    return 20000 + (uint64_t)picture->width * picture->height * picture->channels * 3 / 2;
}

/* This runs the step convert=rgb, so a stream's matrix and range apply as they do there. */
static void convert_to_rgb(const struct shape *picture, uint8_t *pixels, uint8_t *rgb)
{
    const struct shape shape = shape_make(FORMAT_RGB, picture->width, picture->height, 3);
    const struct value in = value_packed(picture, pixels);
    const struct value out = value_packed(&shape, rgb);
    const struct option_value to_rgb = {.choice = 0};
    struct convert_op op;

    (void)step_convert.describe(&op, &to_rgb, &in, &out);
    step_convert.code.run_on_cpu(&op);
}

/* Gives the picture in host memory, as gray or RGB. */
static enum status fetch_pixels(struct backend *backend, struct host_buffer *buffers,
                                const struct engine_encoding *wanted, uint8_t **pixels,
                                struct error *error)
{
    const struct shape *picture = wanted->picture;

    *pixels = wanted->pixels;
    if (backend->info.backend != BACKEND_CPU) {
        *pixels = host_buffer_reserve(&buffers[FOR_DOWNLOAD], picture->size);
        if (!*pixels)
            return failure_memory(error);
        if (backend->calls->copy_now(backend, *pixels, wanted->pixels, picture->size, error))
            return error_status(error);
    }
    if (picture->format == FORMAT_GRAY || picture->format == FORMAT_RGB)
        return STATUS_OK;

    uint8_t *rgb =
        host_buffer_reserve(&buffers[FOR_RGB], (uint64_t)picture->width * picture->height * 3);
    if (!rgb)
        return failure_memory(error);
    convert_to_rgb(picture, *pixels, rgb);
    *pixels = rgb;
    return STATUS_OK;
}

enum status encoder_run(struct backend *backend, struct host_buffer buffers[ENCODER_BUFFERS],
                        struct engine_item *item)
{
    struct engine_encoding *wanted = &item->encoding;
    const struct codec *codec = NULL;
    struct encoding encoding = {
        .width = wanted->picture->width,
        .height = wanted->picture->height,
        .channels = wanted->picture->channels,
        .quality = wanted->quality,
        .file = wanted->file_is_on_device ? host_buffer_reserve(&buffers[FOR_FILE], wanted->room)
                                          : wanted->file,
        .room = wanted->room,
        .must_stop = &item->must_stop,
        .error = &item->error,
    };

    if (!encoding.file)
        return failure_memory(&item->error);
    if (jpeg_writer_load(&codec, &item->error) ||
        fetch_pixels(backend, buffers, wanted, &encoding.pixels, &item->error) ||
        codec->encode(&encoding, &wanted->file_bytes))
        return error_status(&item->error);
    if (wanted->file_is_on_device)
        return backend->calls->copy_now(backend, wanted->file, encoding.file, wanted->file_bytes,
                                        &item->error);
    return STATUS_OK;
}
