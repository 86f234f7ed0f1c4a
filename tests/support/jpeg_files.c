#include "tests/support/jpeg_files.h"

#include "kernels/engines/nvjpeg/markers.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

static void paint_row(uint8_t *row, const struct jpeg_recipe *recipe, uint32_t y, uint64_t *noise)
{
    const unsigned channels = recipe->is_gray ? 1 : 3;

    for (uint32_t x = 0; x < recipe->width; x++) {
        uint64_t patch = (recipe->seed << 20) + (uint64_t)(y / 23) * 4099 + x / 37;
        const uint32_t grain = random_below(noise, 40);

        (void)random_next(&patch);
        for (unsigned c = 0; c < channels; c++)
            *row++ = (uint8_t)(random_below(&patch, 170) + (x % 37 + y % 23) * (c + 1) / 4 + grain);
    }
}

static void write_orientation(struct jpeg_compress_struct *writer, unsigned orientation)
{
    uint8_t exif[32] = "Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1";

    exif[25] = (uint8_t)orientation;
    jpeg_write_marker(writer, JPEG_APP0 + 1, exif, sizeof exif);
}

struct test_jpeg test_jpeg_make(struct jpeg_recipe recipe)
{
    const int sampling = recipe.sampling ? recipe.sampling : 0x22;
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct writer = {.err = jpeg_std_error(&errors)};
    uint8_t *row = required(malloc((size_t)3 * recipe.width));
    uint8_t *bytes = NULL;
    unsigned long size = 0;
    uint64_t noise = recipe.seed;
    struct error error;

    jpeg_create_compress(&writer);
    jpeg_mem_dest(&writer, &bytes, &size);
    writer.image_width = recipe.width;
    writer.image_height = recipe.height;
    writer.input_components = recipe.is_gray ? 1 : 3;
    writer.in_color_space = recipe.is_gray ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&writer);
    jpeg_set_quality(&writer, recipe.quality ? recipe.quality : 90, TRUE);
    writer.comp_info[0].h_samp_factor = sampling >> 4;
    writer.comp_info[0].v_samp_factor = sampling & 15;
    writer.optimize_coding = recipe.has_own_tables;
    writer.restart_interval = recipe.restart_interval;
    if (recipe.is_progressive)
        jpeg_simple_progression(&writer);
    jpeg_start_compress(&writer, TRUE);
    if (recipe.orientation)
        write_orientation(&writer, recipe.orientation);
    for (uint32_t y = 0; y < recipe.height; y++) {
        paint_row(row, &recipe, y, &noise);
        (void)jpeg_write_scanlines(&writer, &row, 1);
    }
    jpeg_finish_compress(&writer);
    jpeg_destroy_compress(&writer);
    free(row);

    struct image_header header;
    if (image_header_read(&header, bytes, size, &error))
        abort();
    return (struct test_jpeg){required(realloc(bytes, size + TEST_JPEG_SPARE)), size, header};
}

/* The index in the upright picture of a stored pixel, from the table in the EXIF standard. */
static size_t upright_index(const struct image_header *header, size_t x, size_t y)
{
    const size_t right = header->width - 1;
    const size_t bottom = header->height - 1;
    const size_t columns[] = {x, right - x, right - x, x, y, right - y, right - y, y};
    const size_t rows[] = {y, y, bottom - y, bottom - y, x, x, bottom - x, bottom - x};

    return rows[header->orientation - 1] * header->width + columns[header->orientation - 1];
}

void test_jpeg_turn(uint8_t *upright, const uint8_t *stored, const struct image_header *header)
{
    const size_t channels = header->channels;

    for (size_t y = 0; y < stored_height(header); y++)
        for (size_t x = 0; x < stored_width(header); x++, stored += channels)
            memcpy(upright + channels * upright_index(header, x, y), stored, channels);
}

static void count_warning(j_common_ptr reader, int level)
{
    reader->err->num_warnings += level < 0 && reader->err->msg_code != JWRN_EXTRANEOUS_DATA;
}

static void count_short_scan(j_common_ptr reader, int level)
{
    reader->err->num_warnings += level < 0 && reader->err->msg_code == JWRN_HIT_MARKER;
}

static uint8_t *read_picture(const struct test_jpeg *file, void (*count)(j_common_ptr, int))
{
    const struct image_header *header = &file->header;
    const size_t pitch = (size_t)header->channels * stored_width(header);
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct reader = {.err = jpeg_std_error(&errors)};
    uint8_t *stored = required(malloc(pitch * stored_height(header)));

    errors.emit_message = count;
    jpeg_create_decompress(&reader);
    jpeg_mem_src(&reader, file->bytes, file->size);
    (void)jpeg_read_header(&reader, TRUE);
    (void)jpeg_start_decompress(&reader);
    for (uint8_t *row = stored; reader.output_scanline < reader.output_height; row += pitch)
        (void)jpeg_read_scanlines(&reader, &row, 1);
    (void)jpeg_finish_decompress(&reader);
    jpeg_destroy_decompress(&reader);
    if (!errors.num_warnings && header->orientation == 1)
        return stored;

    uint8_t *upright = errors.num_warnings ? NULL : required(malloc(pitch * stored_height(header)));
    if (upright)
        test_jpeg_turn(upright, stored, header);
    free(stored);
    return upright;
}

uint8_t *test_jpeg_read(const struct test_jpeg *file)
{
    return read_picture(file, count_warning);
}

uint8_t *test_jpeg_read_leniently(const struct test_jpeg *file)
{
    return read_picture(file, count_short_scan);
}

uint8_t *test_jpeg_marker(const struct test_jpeg *file, uint8_t marker)
{
    const uint8_t wanted[] = {0xFF, marker};

    return required(memmem(file->bytes, file->size, wanted, sizeof wanted));
}

void test_jpeg_free(struct test_jpeg *files, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(files[i].bytes);
}
