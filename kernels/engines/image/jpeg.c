/* JPEG, through libjpeg-turbo. */
#include "kernels/engines/image/codec.h"
#include "kernels/engines/image/jpeg_library.h"

#include <setjmp.h>

/* Each scan of a progressive file can visit the whole picture. Encoders write about ten. */
#define SCANS_MAX 100

/* Cameras leave a few stray bytes after a scan. Damage that misleads the decoder leaves many. */
#define STRAY_BYTES_MAX 32

#define CALLS(X)                                                                                   \
    X(jpeg_std_error)                                                                              \
    X(jpeg_CreateDecompress)                                                                       \
    X(jpeg_resync_to_restart)                                                                      \
    X(jpeg_read_header)                                                                            \
    X(jpeg_start_decompress)                                                                       \
    X(jpeg_read_scanlines)                                                                         \
    X(jpeg_finish_decompress)                                                                      \
    X(jpeg_destroy_decompress)
DECLARE_LIBRARY(CALLS);

struct reader {
    struct jpeg_decompress_struct jpeg; /* It comes first, so that callbacks find the rest. */
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    const struct decoding *decoding;
    bool lacks_end; /* The file has ended, and the library has been given an end marker. */
    jmp_buf exit;
};

/* The error is already written. */
static _Noreturn void leave(struct reader *reader, enum status status)
{
    longjmp(reader->exit, status);
}

static _Noreturn void leave_cut_short(struct reader *reader)
{
    leave(reader, image_cut_short(reader->decoding->error, "JPEG"));
}

static _Noreturn void on_error(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    struct error *error = reader->decoding->error;
    char text[JMSG_LENGTH_MAX];

    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        leave(reader, failure_memory(error));
    if (reader->lacks_end)
        leave_cut_short(reader);
    if (jpeg->err->msg_code == JWRN_HIT_MARKER)
        leave(reader, image_damaged(error, "JPEG", "its picture's data is cut short"));
    jpeg->err->format_message(jpeg, text);
    if (jpeg->err->msg_code == JERR_IMAGE_TOO_BIG)
        leave(reader, failure(error, STATUS_LIMIT, "the JPEG picture is too large: %s", text));
    leave(reader, image_damaged(error, "JPEG", "%s", text));
}

/* The library has just skipped about `count` bytes, on its way to a marker. */
static bool skipped_only_padding(const struct reader *reader, int count)
{
    const uint8_t *end = reader->source.next_input_byte;

    /* The missing part of a download is often zeros, and the library reads those as pixels. */
    if (reader->lacks_end)
        return false;
    if (!reader->jpeg.input_scan_number || count <= STRAY_BYTES_MAX)
        return true;

    size_t size = (size_t)count - STRAY_BYTES_MAX / 2;

    return size <= (size_t)(end - reader->decoding->file.start) &&
           memcmp(end - size, end - size + 1, size - 1) == 0;
}

/* After most warnings the library would go on, and make up the pixels that it lacks. */
static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;

    if (level >= 0 || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
        code == JWRN_NOT_SEQUENTIAL)
        return;
    if (code != JWRN_EXTRANEOUS_DATA ||
        !skipped_only_padding((struct reader *)jpeg, jpeg->err->msg_parm.i[0]))
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;

    if (decoding_check_stop(reader->decoding))
        leave(reader, STATUS_CANCELLED);
    if (reader->jpeg.input_scan_number > SCANS_MAX)
        leave(reader, failure(reader->decoding->error, STATUS_LIMIT,
                              "the JPEG file has more than the limit of %d scans", SCANS_MAX));
}

/* The library has the whole file from the start, so it asks for more only at the end. If more than
 * the end marker is missing, the library warns when it meets this one. An arithmetic decoder does
 * not, because its data may stop early. */
static boolean on_end_of_file(j_decompress_ptr jpeg)
{
    static const JOCTET end_marker[] = {0xFF, JPEG_EOI};
    struct reader *reader = (struct reader *)jpeg;

    if (reader->lacks_end || jpeg->arith_code)
        leave_cut_short(reader);
    reader->lacks_end = true;
    reader->source.next_input_byte = end_marker;
    reader->source.bytes_in_buffer = sizeof end_marker;
    return TRUE;
}

static void skip_bytes(j_decompress_ptr jpeg, long count)
{
    if (count <= 0)
        return;
    if ((size_t)count > jpeg->src->bytes_in_buffer)
        leave_cut_short((struct reader *)jpeg);
    jpeg->src->next_input_byte += count;
    jpeg->src->bytes_in_buffer -= (size_t)count;
}

static void do_nothing(j_decompress_ptr jpeg)
{
    (void)jpeg;
}

/* The inks are stored inverted, as Adobe's programs write them. */
static void read_cmyk_rows(struct reader *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    JSAMPARRAY inks =
        jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, 4 * jpeg->output_width, 1);

    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = decoding_row(reader->decoding, jpeg->output_scanline);
        const uint8_t *ink = inks[0];

        lib.jpeg_read_scanlines(jpeg, inks, 1);
        for (uint32_t x = 0; x < reader->decoding->width; x++, ink += 4)
            for (unsigned channel = 0; channel < 3; channel++)
                *row++ = light_under_inks(255U - ink[channel], 255U - ink[3]);
    }
}

static void read_rows(struct reader *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    JSAMPROW rows[16];

    while (jpeg->output_scanline < jpeg->output_height) {
        uint32_t count = 0;

        for (; count < 16 && jpeg->output_scanline + count < jpeg->output_height; count++)
            rows[count] = decoding_row(reader->decoding, jpeg->output_scanline + count);
        lib.jpeg_read_scanlines(jpeg, rows, count);
    }
}

/* A file that ends between two scans gives no warning. */
static bool has_every_scan(const struct jpeg_decompress_struct *jpeg)
{
    for (int i = 0; i < jpeg->num_components; i++) {
        if (!jpeg->comp_info[i].quant_table)
            return false;
        for (int k = 0; jpeg->progressive_mode && k < DCTSIZE2; k++)
            if (jpeg->coef_bits[i][k] != 0)
                return false;
    }
    return true;
}

static enum status read_picture(struct reader *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    const struct decoding *decoding = reader->decoding;

    if (setjmp(reader->exit))
        return error_status(decoding->error);
    lib.jpeg_CreateDecompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
    jpeg->src = &reader->source;
    jpeg->progress = &reader->progress;
    lib.jpeg_read_header(jpeg, TRUE);
    if (decoding_check_shape(decoding, jpeg->image_width, jpeg->image_height,
                             jpeg->out_color_space == JCS_GRAYSCALE ? 1 : 3))
        return error_status(decoding->error);
    lib.jpeg_start_decompress(jpeg);
    if (reader->lacks_end && !has_every_scan(jpeg))
        leave_cut_short(reader);
    /* A component gets its table when its first scan is read. */
    for (int i = 0; i < jpeg->num_components; i++)
        if (!jpeg->comp_info[i].quant_table)
            return image_damaged(decoding->error, "JPEG", "one of its colours has no data");
    if (jpeg->out_color_space == JCS_CMYK)
        read_cmyk_rows(reader);
    else
        read_rows(reader);
    lib.jpeg_finish_decompress(jpeg);
    return STATUS_OK;
}

static enum status decode(const struct decoding *decoding)
{
    struct reader reader = {
        .source = {.next_input_byte = decoding->file.start,
                   .bytes_in_buffer = decoding->file.size,
                   .init_source = do_nothing,
                   .fill_input_buffer = on_end_of_file,
                   .skip_input_data = skip_bytes,
                   .resync_to_restart = lib.jpeg_resync_to_restart,
                   .term_source = do_nothing},
        .progress = {.progress_monitor = on_progress},
        .decoding = decoding,
    };

    reader.jpeg.err = lib.jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;

    enum status status = read_picture(&reader);

    lib.jpeg_destroy_decompress(&reader.jpeg);
    return status;
}

const struct codec jpeg_codec = {
    .library = JPEG_LIBRARY,
    .package = JPEG_PACKAGE,
    .calls = calls,
    .call_count = sizeof calls / sizeof *calls,
    .decode = decode,
};
