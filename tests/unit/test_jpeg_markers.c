/* What the nvJPEG engine checks before it gives a file to the GPU. */
#include "kernels/engines/nvjpeg/guards.h"
#include "tests/support/check.h"
#include "tests/support/jpeg_files.h"
#include "tests/support/random.h"

/* Both buffers have no spare byte, so that a sanitizer sees any access beyond them. */
static const char *copy_file(const struct test_jpeg *file, struct jpeg_copy *copy)
{
    uint8_t *exact = memcpy(required(malloc(file->size)), file->bytes, file->size);

    *copy = (struct jpeg_copy){.bytes = required(malloc(file->size))};

    const char *cause = jpeg_copy_checked(copy, exact, file->size, &file->header);
    free(exact);
    return cause;
}

static void check_refused(const struct test_jpeg *file, const char *part)
{
    struct jpeg_copy copy;
    const char *cause = copy_file(file, &copy);

    free(copy.bytes);
    assert_contains(cause ? cause : "it is taken", part);
}

static uint8_t *read_copy(const struct jpeg_copy *copy)
{
    struct test_jpeg file = {copy->bytes, copy->size, {0}};
    struct error error;

    assert_int_equal(image_header_read(&file.header, file.bytes, file.size, &error), STATUS_OK);
    return required(test_jpeg_read(&file));
}

TEST(a_copy_has_the_same_picture_and_its_blank_has_none)
{
    static const int samplings[] = {0x11, 0x21, 0x12, 0x22};
    uint64_t seed = 1;

    for (unsigned i = 0; i < 64; i++) {
        const uint32_t width = 1 + random_below(&seed, 300);
        const uint32_t height = 1 + random_below(&seed, 300);
        struct test_jpeg file =
            TEST_JPEG(width, height, .sampling = samplings[i % 4], .is_gray = i & 4,
                      .has_own_tables = i & 8, .restart_interval = i / 16 * 3, .seed = i);
        const size_t size = (size_t)width * height * file.header.channels;
        uint8_t *expected = required(test_jpeg_read(&file));
        struct jpeg_copy copy;

        random_fill(&seed, file.bytes + file.size, i);
        file.size += i;
        assert_null(copy_file(&file, &copy));
        assert_memory_equal(copy.bytes + copy.size - 2, "\xFF\xD9", 2);

        uint8_t *picture = read_copy(&copy);
        assert_memory_equal(picture, expected, size);
        free(picture);

        struct jpeg_copy blank = {.bytes =
                                      required(malloc(guard_bytes_max(copy.size, &file.header)))};
        guard_write_blank(&blank, &copy, &file.header);
        picture = read_copy(&blank);
        assert_memory_equal(picture, memset(expected, BLANK_LEVEL, size), size);
        free(picture);
        free(blank.bytes);
        free(copy.bytes);
        free(expected);
        test_jpeg_free(&file, 1);
    }
}

/* Pads the copy, and returns the picture that libjpeg then reads. Its scan must not run out. */
static uint8_t *read_padded(struct jpeg_copy *copy, const struct image_header *header)
{
    copy->bytes = required(realloc(copy->bytes, copy->size + guard_bytes_max(0, header)));
    guard_pad(copy, header);
    return required(
        test_jpeg_read_leniently(&(struct test_jpeg){copy->bytes, copy->size, *header}));
}

TEST(padding_changes_no_intact_picture_and_completes_even_an_empty_scan)
{
    static const int samplings[] = {0x11, 0x21, 0x12, 0x22};
    uint64_t seed = 3;

    for (unsigned i = 0; i < 64; i++) {
        const uint32_t width = 16 + random_below(&seed, 300);
        const uint32_t height = 1 + random_below(&seed, 300);
        struct test_jpeg file = TEST_JPEG(width, height, .sampling = samplings[i % 4],
                                          .is_gray = i & 4, .quality = 100 - (int)i, .seed = i);
        const struct image_header *header = &file.header;
        const uint64_t tail = guard_find_tail(GUARD_PADDING, header).offset;
        const bool is_emptied = i & 8;
        uint8_t *expected = required(test_jpeg_read(&file));
        struct jpeg_copy copy;

        assert_null(copy_file(&file, &copy));
        assert_int_equal(guard_choose(&copy, header), GUARD_PADDING);
        if (is_emptied) {
            const uint8_t *scan =
                test_jpeg_marker(&(struct test_jpeg){copy.bytes, copy.size, *header}, SOS);

            copy.size = (uint64_t)(scan - copy.bytes) + 2 + scan[3] + 2;
        }

        uint8_t *picture = read_padded(&copy, header);
        assert_int_equal(guard_shows(GUARD_PADDING, header, picture + tail), is_emptied);
        if (!is_emptied)
            assert_memory_equal(picture, expected, (size_t)width * height * header->channels);
        free(picture);
        free(copy.bytes);
        free(expected);
        test_jpeg_free(&file, 1);
    }
}

TEST(files_that_padding_does_not_suit_get_a_blank)
{
    struct test_jpeg files[] = {TEST_JPEG(15, 96, .seed = 1),
                                TEST_JPEG(96, 96, .restart_interval = 6),
                                TEST_JPEG(96, 96, .has_own_tables = true)};

    for (size_t i = 0; i < COUNT(files); i++) {
        struct jpeg_copy copy;

        assert_null(copy_file(&files[i], &copy));
        assert_int_equal(guard_choose(&copy, &files[i].header), GUARD_BLANK);
        free(copy.bytes);
    }
    test_jpeg_free(files, COUNT(files));
}

TEST(a_flat_corner_is_not_taken_for_padding)
{
    const struct image_header header = {.width = 16, .height = 8, .channels = 3, .orientation = 1};
    uint8_t tail[TAIL_BYTES_MAX];

    for (size_t i = 0; i < sizeof tail; i++)
        tail[i] = (uint8_t)(255 - i % 3);
    assert_false(guard_shows(GUARD_PADDING, &header, tail));
}

TEST(a_file_that_is_cut_anywhere_is_refused)
{
    struct test_jpeg file = TEST_JPEG(40, 40, .orientation = 6, .restart_interval = 2);
    struct jpeg_copy copy;

    while (--file.size) {
        assert_non_null(copy_file(&file, &copy));
        free(copy.bytes);
    }
    test_jpeg_free(&file, 1);
}

TEST(each_fault_is_named)
{
    static const struct {
        uint8_t marker;
        uint8_t offset;
        uint8_t value;
        const char *cause;
    } faults[] = {
        {0xD8, 1, 0, "not a JPEG"},
        {0xDB, 0, 0, "segment is damaged"},
        {0xDB, 1, 0xE5, "lacks a table"},
        {0xDB, 4, 0x10, "quantization table"},
        {0xC4, 1, 0xFE, "lacks a table"},
        {0xC4, 5, 2, "Huffman table"},
        {0xC4, 21, 12, "Huffman table"},
        {0xC0, 1, 0xC2, "unusual segment"},
        {0xC0, 4, 12, "frame"},
        {0xC0, 6, 97, "frame"},
        {0xC0, 10, 'R', "ids"},
        {0xC0, 11, 0x41, "subsampling"},
        {0xC0, 14, 0x22, "subsampling"},
        {0xDD, 5, 3, "number of restart markers"},
        {0xDD, 5, 0, "number of restart markers"},
        {0xDA, 5, 2, "other components"},
        {0xDA, 6, 0xFF, "lacks a table"},
        {0xDA, 12, 5, "whole picture"},
        {0xD1, 1, 0xD2, "out of place"},
        {0xD1, 1, 0xDA, "out of place"},
        {0xD7, 1, 0xD9, "number of restart markers"},
    };
    struct test_jpeg file = TEST_JPEG(96, 96, .restart_interval = 2);

    for (size_t i = 0; i < COUNT(faults); i++) {
        uint8_t *byte = test_jpeg_marker(&file, faults[i].marker) + faults[i].offset;
        const uint8_t before = *byte;

        *byte = faults[i].value;
        check_refused(&file, faults[i].cause);
        *byte = before;
    }
    test_jpeg_free(&file, 1);
}

TEST(a_scan_that_is_too_short_for_its_frame_is_refused)
{
    struct test_jpeg file = TEST_JPEG(96, 96, .seed = 1);
    struct error error;

    test_jpeg_marker(&file, 0xC0)[5] = 60;
    assert_int_equal(image_header_read(&file.header, file.bytes, file.size, &error), STATUS_OK);
    check_refused(&file, "cut short");
    test_jpeg_free(&file, 1);
}

TEST(a_changed_file_is_refused_or_keeps_the_picture_size)
{
    struct test_jpeg file = TEST_JPEG(24, 17, .restart_interval = 1, .has_own_tables = true);
    uint8_t *original = memcpy(required(malloc(file.size)), file.bytes, file.size);
    uint64_t seed = 2;
    unsigned taken = 0;

    for (unsigned i = 0; i < 20000; i++) {
        struct image_header header;
        struct jpeg_copy copy;
        struct error error;

        memcpy(file.bytes, original, file.size);
        for (unsigned j = 0; j <= i % 3; j++)
            random_fill(&seed, file.bytes + random_below(&seed, (uint32_t)file.size), 1);
        if (!copy_file(&file, &copy)) {
            assert_int_equal(image_header_read(&header, copy.bytes, copy.size, &error), STATUS_OK);
            assert_true(header.width == 24 && header.height == 17 && header.channels == 3);
            taken++;
        }
        free(copy.bytes);
    }
    assert_in_range(taken, 1000, 19000);
    free(original);
    test_jpeg_free(&file, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_has_the_same_picture_and_its_blank_has_none),
        cmocka_unit_test(padding_changes_no_intact_picture_and_completes_even_an_empty_scan),
        cmocka_unit_test(files_that_padding_does_not_suit_get_a_blank),
        cmocka_unit_test(a_flat_corner_is_not_taken_for_padding),
        cmocka_unit_test(a_file_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(a_scan_that_is_too_short_for_its_frame_is_refused),
        cmocka_unit_test(a_changed_file_is_refused_or_keeps_the_picture_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
