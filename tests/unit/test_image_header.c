/* The reader of image files' headers. tests/system/test_images.py compares it with Pillow. */
#include "proto/image_header.h"

#include "tests/support/check.h"
#include "tests/support/random.h"
#include "tests/support/tiny_images.h"

#define BYTES(literal) (const uint8_t *)(literal), sizeof(literal) - 1

#define JFIF "\xff\xe0\0\20JFIF\0\1\1\0\0\1\0\1\0\0"
#define ADOBE(transform) "\xff\xee\0\16Adobe\0\144\0\0\0\0" transform
#define EXIF(value) "\xff\xe1\0\36Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0" value "\0\0"
#define FRAME(marker, names) "\xff" marker "\0\21\10\0\2\0\3\3" names
#define NUMBERED "\1\21\0\2\21\0\3\21\0"
#define LETTERED "R\21\0G\21\0B\21\0"
#define JPEG(segments) BYTES("\xff\xd8" segments "\xff\xda\0\2\0")

static struct image_header header;
static struct error error;

/* The copy has the exact size, so that a sanitizer sees any read past it. */
static enum status read_header(const uint8_t *file, uint64_t size)
{
    uint8_t *copy = required(malloc(size ? size : 1));

    memcpy(copy, file, size);

    enum status status = image_header_read(&header, copy, size, &error);

    free(copy);
    return status;
}

TEST(each_format_gives_its_size_and_channels)
{
    for (unsigned format = 0; format < IMAGE_FORMATS; format++) {
        const struct tiny_image *image = &tiny_images[format];

        assert_int_equal(image_format_of(image->file, IMAGE_SIGNATURE_BYTES), format);
        assert_int_equal(read_header(image->file, image->size), STATUS_OK);
        assert_int_equal(header.format, format);
        assert_int_equal(header.width, 3);
        assert_int_equal(header.height, 2);
        assert_int_equal(header.channels, image->channels);
        assert_int_equal(header.orientation, 1);
        assert_int_equal(header.is_plain_jpeg, format == IMAGE_JPEG);
    }
}

TEST(part_of_a_file_gives_the_same_picture_or_is_cut_short)
{
    for (unsigned format = 0; format < IMAGE_FORMATS; format++) {
        for (uint64_t size = 1; size < tiny_images[format].size; size++) {
            if (read_header(tiny_images[format].file, size)) {
                assert_contains(error.message, "cut short");
            } else {
                assert_int_equal(image_header_shape(&header).size,
                                 6 * tiny_images[format].channels);
                assert_true(size > IMAGE_SIGNATURE_BYTES);
            }
        }
    }
}

TEST(a_jpeg_is_plain_only_in_sequential_huffman_ycbcr)
{
    const struct {
        const uint8_t *file;
        uint64_t size;
        bool is_plain;
    } cases[] = {
        {JPEG(FRAME("\xc0", NUMBERED)), true},
        {JPEG(FRAME("\xc1", NUMBERED)), true},
        {JPEG(FRAME("\xc2", NUMBERED)), false},
        {JPEG(FRAME("\xc9", NUMBERED)), false},
        {JPEG(FRAME("\xc0", LETTERED)), false},
        {JPEG(JFIF FRAME("\xc0", LETTERED)), true},
        {JPEG(ADOBE("\0") FRAME("\xc0", NUMBERED)), false},
        {JPEG(ADOBE("\1") FRAME("\xc0", LETTERED)), true},
        {JPEG("\xff\xc0\0\24\10\0\2\0\3\4" NUMBERED "\4\21\0"), false},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(read_header(cases[i].file, cases[i].size), STATUS_OK);
        assert_int_equal(header.is_plain_jpeg, cases[i].is_plain);
        assert_int_equal(header.channels, 3);
    }
}

TEST(the_first_exif_segment_turns_the_picture_if_it_makes_sense)
{
    const struct {
        const uint8_t *file;
        uint64_t size;
        uint8_t orientation;
        uint32_t width;
    } cases[] = {
        {JPEG(EXIF("\4") FRAME("\xc0", NUMBERED)), 4, 3},
        {JPEG(EXIF("\5") FRAME("\xc0", NUMBERED)), 5, 2},
        {JPEG(FRAME("\xc0", NUMBERED) EXIF("\10") EXIF("\3")), 8, 2},
        {JPEG(EXIF("\0") FRAME("\xc0", NUMBERED)), 1, 3},
        {JPEG(EXIF("\11") FRAME("\xc0", NUMBERED)), 1, 3},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(read_header(cases[i].file, cases[i].size), STATUS_OK);
        assert_int_equal(header.orientation, cases[i].orientation);
        assert_int_equal(header.width, cases[i].width);
        assert_int_equal(header.height, 6 / cases[i].width);
    }
}

TEST(a_refusal_names_its_cause)
{
    const struct {
        const uint8_t *file;
        uint64_t size;
        const char *cause;
    } cases[] = {
        {BYTES(""), "empty"},
        {BYTES("BMW is not a picture, whatever it starts with"), "not an image"},
        {BYTES("\0\0\0\34ftypavif"), "AVIF"},
        {BYTES("\0\0\0\34ftypisom"), "video"},
        {BYTES("\0\0\0\14JXL \r\n\x87\n"), "JPEG XL"},
        {BYTES("%PDF-1.7"), "PDF"},
        {BYTES("\xef\xbb\xbf <HTML>"), "HTML"},
        {BYTES("\xff\xd8\xff\xd9"), "no picture"},
        {JPEG(JFIF), "no picture"},
        {JPEG(FRAME("\xc0", NUMBERED) FRAME("\xc0", NUMBERED)), "two frame headers"},
        {JPEG("\xff\xc0\0\13\10\0\0\0\3\1\1\21\0"), "3x0"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(read_header(cases[i].file, cases[i].size), STATUS_BAD_DATA);
        assert_contains(error.message, cases[i].cause);
    }
}

TEST(a_rare_variant_is_unsupported)
{
    static const uint8_t file[] = "\xff\xd8" FRAME("\xc5", NUMBERED);

    assert_int_equal(read_header(file, sizeof file), STATUS_UNSUPPORTED);
    assert_contains(error.message, "hierarchical");
}

TEST(the_longest_side_is_read_and_a_longer_one_is_refused)
{
    uint8_t file[33];

    memcpy(file, tiny_images[IMAGE_PNG].file, sizeof file);
    file[17] = DIMENSION_MAX >> 16;
    file[19] = 0;
    assert_int_equal(read_header(file, sizeof file), STATUS_OK);
    assert_int_equal(header.width, DIMENSION_MAX);
    file[19] = 1;
    assert_int_equal(read_header(file, sizeof file), STATUS_LIMIT);
    assert_contains(error.message, "1048577x2");
}

TEST(an_endless_header_is_not_walked_to_its_end)
{
    static uint8_t file[1 << 18];
    const struct {
        const uint8_t *start;
        uint64_t start_bytes;
        const char *filler; /* four bytes that are repeated */
        const char *cause;
    } cases[] = {
        {BYTES("\xff\xd8"), "\xff\xfe\0\2", "segments"},
        {BYTES("\xff\xd8"), "\xff\xff\xff\xff", "stray bytes"},
        {BYTES("GIF89a\1\0\1\0\0\0\0!\xfe"), "\1x\1x", "blocks"},
        {BYTES("II*\0\10\0\0\0"), "\xff\x20\0\0", "tags"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        memcpy(file, cases[i].start, cases[i].start_bytes);
        for (size_t at = 0; at < sizeof file - cases[i].start_bytes; at++)
            file[cases[i].start_bytes + at] = (uint8_t)cases[i].filler[at % 4];
        assert_int_equal(read_header(file, sizeof file), STATUS_BAD_DATA);
        assert_contains(error.message, cases[i].cause);
    }
}

TEST(a_damaged_header_is_refused_or_stays_within_its_limits)
{
    uint64_t seed = 1;
    uint8_t file[256];

    for (unsigned i = 0; i < 30000; i++) {
        const struct tiny_image *image = &tiny_images[i % IMAGE_FORMATS];

        memcpy(file, image->file, image->size);
        for (unsigned j = 0; j < 3; j++)
            file[random_below(&seed, (uint32_t)image->size)] = (uint8_t)random_next(&seed);
        if (read_header(file, image->size)) {
            assert_true(error.status == STATUS_BAD_DATA || error.status == STATUS_LIMIT ||
                        error.status == STATUS_UNSUPPORTED);
        } else {
            assert_in_range(header.width, 1, DIMENSION_MAX);
            assert_in_range(header.height, 1, DIMENSION_MAX);
            assert_in_range(header.orientation, 1, 8);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_gives_its_size_and_channels),
        cmocka_unit_test(part_of_a_file_gives_the_same_picture_or_is_cut_short),
        cmocka_unit_test(a_jpeg_is_plain_only_in_sequential_huffman_ycbcr),
        cmocka_unit_test(the_first_exif_segment_turns_the_picture_if_it_makes_sense),
        cmocka_unit_test(a_refusal_names_its_cause),
        cmocka_unit_test(a_rare_variant_is_unsupported),
        cmocka_unit_test(the_longest_side_is_read_and_a_longer_one_is_refused),
        cmocka_unit_test(an_endless_header_is_not_walked_to_its_end),
        cmocka_unit_test(a_damaged_header_is_refused_or_stays_within_its_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
