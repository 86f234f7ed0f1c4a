/* BMP files for tests of `decode`, since that format needs no encoder. */
#ifndef TESTS_SUPPORT_BMP_H
#define TESTS_SUPPORT_BMP_H

#include <stdint.h>

#define BMP_HEADER_BYTES 54U

uint64_t bmp_bytes(uint32_t width, uint32_t height);
void bmp_write_header(uint8_t *file, uint32_t width, uint32_t height);

/* Writes a whole file of packed RGB pixels, and returns its size. */
uint64_t bmp_write(uint8_t *file, const uint8_t *pixels, uint32_t width, uint32_t height);

#endif
