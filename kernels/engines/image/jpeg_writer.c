/* Writes JPEG files through libjpeg-turbo, with that library's defaults. */
#include "kernels/engines/image/codec.h"
#include "kernels/engines/image/jpeg_library.h"

#include <inttypes.h>
#include <setjmp.h>

#define CALLS(X)                                                                                   \
    X(jpeg_std_error)                                                                              \
    X(jpeg_CreateCompress)                                                                         \
    X(jpeg_set_defaults)                                                                           \
    X(jpeg_set_quality)                                                                            \
    X(jpeg_start_compress)                                                                         \
    X(jpeg_write_scanlines)                                                                        \
    X(jpeg_finish_compress)                                                                        \
    X(jpeg_destroy_compress)
DECLARE_LIBRARY(CALLS);

struct writer {
    struct jpeg_compress_struct jpeg; /* It comes first, so that callbacks find the rest. */
    struct jpeg_error_mgr errors;
    struct jpeg_destination_mgr destination;
    const struct encoding *encoding;
    jmp_buf exit;
};

static _Noreturn void on_error(j_common_ptr jpeg)
{
    struct writer *writer = (struct writer *)jpeg;
    struct error *error = writer->encoding->error;
    char text[JMSG_LENGTH_MAX];

    jpeg->err->format_message(jpeg, text);
    longjmp(writer->exit,
            jpeg->err->msg_code == JERR_OUT_OF_MEMORY
                ? failure_memory(error)
                : failure(error, STATUS_UNSUPPORTED, "libjpeg cannot write the picture: %s", text));
}

static void ignore_message(j_common_ptr jpeg, int level)
{
    (void)jpeg, (void)level;
}

static boolean on_full(j_compress_ptr jpeg)
{
    struct writer *writer = (struct writer *)jpeg;

    longjmp(writer->exit,
            failure(writer->encoding->error, STATUS_LIMIT,
                    "the JPEG file needs more than %" PRIu64 " bytes: lower its quality",
                    writer->encoding->room));
}

static void do_nothing(j_compress_ptr jpeg)
{
    (void)jpeg;
}

static enum status write_rows(struct writer *writer)
{
    struct jpeg_compress_struct *jpeg = &writer->jpeg;
    const struct encoding *encoding = writer->encoding;
    const uint64_t row_bytes = (uint64_t)encoding->width * encoding->channels;
    JSAMPROW rows[16];

    while (jpeg->next_scanline < jpeg->image_height) {
        uint32_t count = 0;

        if (check_stop(encoding->must_stop, encoding->error))
            return error_status(encoding->error);
        for (; count < 16 && jpeg->next_scanline + count < jpeg->image_height; count++)
            rows[count] = encoding->pixels + (jpeg->next_scanline + count) * row_bytes;
        lib.jpeg_write_scanlines(jpeg, rows, count);
    }
    return STATUS_OK;
}

static enum status write_picture(struct writer *writer)
{
    struct jpeg_compress_struct *jpeg = &writer->jpeg;
    const struct encoding *encoding = writer->encoding;

    if (setjmp(writer->exit))
        return error_status(encoding->error);
    lib.jpeg_CreateCompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
    jpeg->dest = &writer->destination;
    jpeg->image_width = encoding->width;
    jpeg->image_height = encoding->height;
    jpeg->input_components = (int)encoding->channels;
    jpeg->in_color_space = encoding->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    lib.jpeg_set_defaults(jpeg);
    lib.jpeg_set_quality(jpeg, (int)encoding->quality, TRUE);
    lib.jpeg_start_compress(jpeg, TRUE);
    if (write_rows(writer))
        return error_status(encoding->error);
    lib.jpeg_finish_compress(jpeg);
    return STATUS_OK;
}

static enum status encode(const struct encoding *encoding, uint64_t *file_bytes)
{
    struct writer writer = {
        .destination = {.next_output_byte = encoding->file,
                        .free_in_buffer = encoding->room,
                        .init_destination = do_nothing,
                        .empty_output_buffer = on_full,
                        .term_destination = do_nothing},
        .encoding = encoding,
    };

    writer.jpeg.err = lib.jpeg_std_error(&writer.errors);
    writer.errors.error_exit = on_error;
    writer.errors.emit_message = ignore_message;

    const enum status status = write_picture(&writer);

    *file_bytes = encoding->room - writer.destination.free_in_buffer;
    lib.jpeg_destroy_compress(&writer.jpeg);
    return status;
}

const struct codec jpeg_writer_codec = {
    .library = JPEG_LIBRARY,
    .package = JPEG_PACKAGE,
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .encode = encode,
};
