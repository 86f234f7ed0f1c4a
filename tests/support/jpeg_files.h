/* JPEG files that libjpeg writes and reads, for the tests of nvJPEG. Any failure ends the program.
 */
#ifndef TESTS_SUPPORT_JPEG_FILES_H
#define TESTS_SUPPORT_JPEG_FILES_H

#include "proto/image_header.h"

#include <stddef.h>

/* Fields that are 0 have the values of an upright 4:2:0 photo. */
struct jpeg_recipe {
    uint32_t width; /* as stored */
    uint32_t height;
    bool is_gray;
    bool has_own_tables;
    bool is_progressive;
    int sampling; /* of luma, such as 0x21 for 4:2:2 */
    int quality;
    unsigned orientation;
    unsigned restart_interval;
    uint64_t seed;
};

/* The bytes are followed by room for TEST_JPEG_SPARE more. */
#define TEST_JPEG_SPARE 4096U
struct test_jpeg {
    uint8_t *bytes;
    uint64_t size;
    struct image_header header;
};

/* The picture has gradients, sharp edges between colours, and noise. */
struct test_jpeg test_jpeg_make(struct jpeg_recipe recipe);
#define TEST_JPEG(across, down, ...)                                                               \
    test_jpeg_make((struct jpeg_recipe){.width = (across), .height = (down), __VA_ARGS__})

void test_jpeg_free(struct test_jpeg *files, size_t count);

/* Returns the upright picture, to be freed, or NULL if libjpeg finds damage other than spare bytes.
 */
uint8_t *test_jpeg_read(const struct test_jpeg *file);
/* This one returns NULL only if the scan runs out of data. */
uint8_t *test_jpeg_read_leniently(const struct test_jpeg *file);

void test_jpeg_turn(uint8_t *upright, const uint8_t *stored, const struct image_header *header);

/* Returns where the first such marker starts, in the file or in its scan. */
uint8_t *test_jpeg_marker(const struct test_jpeg *file, uint8_t marker);

#endif
