/* PNG, through libpng. */
#include "kernels/engines/image/codec.h"
#include "proto/bounds.h"

#include <png.h>
#include <setjmp.h>

#define CALLS(X)                                                                                   \
    X(png_create_read_struct)                                                                      \
    X(png_create_info_struct)                                                                      \
    X(png_destroy_read_struct)                                                                     \
    X(png_get_error_ptr)                                                                           \
    X(png_set_read_fn)                                                                             \
    X(png_set_user_limits)                                                                         \
    X(png_set_crc_action)                                                                          \
    X(png_set_keep_unknown_chunks)                                                                 \
    X(png_set_expand)                                                                              \
    X(png_set_strip_16)                                                                            \
    X(png_set_strip_alpha)                                                                         \
    X(png_set_interlace_handling)                                                                  \
    X(png_read_info)                                                                               \
    X(png_read_update_info)                                                                        \
    X(png_get_image_width)                                                                         \
    X(png_get_image_height)                                                                        \
    X(png_get_channels)                                                                            \
    X(png_read_row)                                                                                \
    X(png_read_end)
DECLARE_LIBRARY(CALLS);

struct reader {
    png_structp png;
    png_infop info;
    const struct decoding *decoding;
    uint64_t at;
    jmp_buf exit;
};

static _Noreturn void on_error(png_structp png, const char *text)
{
    struct reader *reader = lib.png_get_error_ptr(png);
    struct error *error = reader->decoding->error;

    if (strcasestr(text, "out of memory") || strstr(text, "insufficient memory"))
        longjmp(reader->exit, failure_memory(error));
    longjmp(reader->exit, image_damaged(error, "PNG", "%s", text));
}

/* A wrong checksum of the pixels is only a warning if the library finds it after the last row. */
static void on_warning(png_structp png, const char *text)
{
    if (strstr(text, "incorrect data check") || strstr(text, "ADLER32"))
        on_error(png, text);
}

static void read_bytes(png_structp png, png_bytep bytes, size_t size)
{
    struct reader *reader = lib.png_get_error_ptr(png);

    if (decoding_check_stop(reader->decoding))
        longjmp(reader->exit, STATUS_CANCELLED);
    if (size && !image_copy(bytes, reader->decoding->file, reader->at, size))
        longjmp(reader->exit, image_cut_short(reader->decoding->error, "PNG"));
    reader->at += size;
}

static enum status read_rows(struct reader *reader)
{
    const struct decoding *decoding = reader->decoding;
    png_structp png = reader->png;
    int passes = lib.png_set_interlace_handling(png);

    lib.png_set_expand(png);
    lib.png_set_strip_16(png);
    lib.png_set_strip_alpha(png);
    lib.png_read_update_info(png, reader->info);
    if (decoding_check_shape(decoding, lib.png_get_image_width(png, reader->info),
                             lib.png_get_image_height(png, reader->info),
                             lib.png_get_channels(png, reader->info)))
        return error_status(decoding->error);
    for (int pass = 0; pass < passes; pass++) {
        for (uint32_t y = 0; y < decoding->height; y++) {
            if (decoding_check_stop(decoding))
                return STATUS_CANCELLED;
            lib.png_read_row(png, decoding_row(decoding, y), NULL);
        }
    }
    lib.png_read_end(png, NULL);
    return STATUS_OK;
}

static enum status read_picture(struct reader *reader)
{
    if (setjmp(reader->exit))
        return error_status(reader->decoding->error);
    reader->png = lib.png_create_read_struct(PNG_LIBPNG_VER_STRING, reader, on_error, on_warning);
    reader->info = lib.png_create_info_struct(reader->png);
    if (!reader->info)
        return failure_memory(reader->decoding->error);
    lib.png_set_read_fn(reader->png, NULL, read_bytes);
    lib.png_set_user_limits(reader->png, DIMENSION_MAX, DIMENSION_MAX);
    /* The orientation comes from an optional chunk, so damage to those counts too. */
    lib.png_set_crc_action(reader->png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    /* This skips text and colour profiles, which can expand a thousandfold. */
    lib.png_set_keep_unknown_chunks(reader->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    lib.png_read_info(reader->png, reader->info);
    return read_rows(reader);
}

static enum status decode(const struct decoding *decoding)
{
    struct reader reader = {.decoding = decoding};
    enum status status = read_picture(&reader);

    lib.png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return status;
}

const struct codec png_codec = {
    .library = "libpng16.so.16",
    .package = "libpng16-16",
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .decode = decode,
};
