/* What an item is, and how its bytes are arranged in planes and rows. */
#ifndef PROTO_FORMAT_H
#define PROTO_FORMAT_H

#include "proto/util/error.h"

#include <stdbool.h>
#include <stdint.h>

#define PLANES_MAX 3

enum format_family {
    FAMILY_BYTES,  /* one run of samples */
    FAMILY_PIXELS, /* gray, or interleaved colour */
    FAMILY_YUV,
    FAMILY_TENSOR,
    FAMILY_RECORD,
};

/* Numbers and names are part of the protocol: add rows, never change one. The last five columns
 * are planes, channels, bytes a sample, and log2 of the chroma subsampling across and down. */
#define FORMAT_TABLE(X)                                                                            \
    X(BYTES, 0, "bytes", BYTES, 1, 0, 1, 0, 0)                                                     \
    X(GRAY, 1, "gray", PIXELS, 1, 1, 1, 0, 0)                                                      \
    X(RGB, 2, "rgb", PIXELS, 1, 3, 1, 0, 0)                                                        \
    X(BGR, 3, "bgr", PIXELS, 1, 3, 1, 0, 0)                                                        \
    X(NV12, 4, "nv12", YUV, 2, 3, 1, 1, 1)                                                         \
    X(I420, 5, "i420", YUV, 3, 3, 1, 1, 1)                                                         \
    X(I422, 6, "i422", YUV, 3, 3, 1, 1, 0)                                                         \
    X(I444, 7, "i444", YUV, 3, 3, 1, 0, 0)                                                         \
    X(TENSOR_F32, 8, "tensor_f32", TENSOR, 1, 0, 4, 0, 0)                                          \
    X(TENSOR_F16, 9, "tensor_f16", TENSOR, 1, 0, 2, 0, 0)                                          \
    X(STATS, 10, "stats", RECORD, 0, 0, 0, 0, 0)                                                   \
    X(F32, 11, "f32", BYTES, 1, 0, 4, 0, 0)                                                        \
    X(SUM, 12, "sum", RECORD, 0, 0, 0, 0, 0)                                                       \
    X(HISTOGRAM, 13, "histogram", RECORD, 1, 0, 8, 0, 0)                                           \
    X(BBOX, 14, "bbox", RECORD, 0, 0, 0, 0, 0)

enum format {
#define X(symbol, number, ...) FORMAT_##symbol = (number),
    FORMAT_TABLE(X)
#undef X
    FORMAT_COUNT
};

enum matrix {
    MATRIX_BT601,
    MATRIX_BT709,
    MATRIX_COUNT
};

enum range {
    RANGE_LIMITED,
    RANGE_FULL,
    RANGE_COUNT
};

struct format_info {
    const char *name;
    enum format_family family;
    uint8_t planes;
    uint8_t channels;
    uint8_t sample_bytes;
    uint8_t chroma_shift_x;
    uint8_t chroma_shift_y;
};

extern const struct format_info format_infos[FORMAT_COUNT];

struct shape {
    uint64_t size; /* bytes without padding; 0 for a record that fits a result */
    uint32_t width;
    uint32_t height;
    uint8_t format;
    uint8_t channels;
    uint8_t matrix;
    uint8_t range;
};

struct plane {
    uint64_t row_bytes;
    uint64_t rows;
};

/* The fields of a `stats` record, in order. */
enum {
    STATS_COUNT,
    STATS_MIN,
    STATS_MAX,
    STATS_SUM,
    STATS_RUNS,
    STATS_FIELDS
};

/* The fields of a `sum` record. The sum is a double. */
enum {
    SUM_COUNT,
    SUM_VALUE
};

/* The fields of a `bbox` record. */
enum {
    BBOX_NONZERO,
    BBOX_X,
    BBOX_Y,
    BBOX_WIDTH,
    BBOX_HEIGHT,
    BBOX_FIELDS
};

#define HISTOGRAM_BINS 256U

/* Returns FORMAT_COUNT for an unknown name. */
enum format format_from_name(const char *name);

/* Checks a client's description of an input. `size` counts only for bytes and f32. */
enum status shape_of_input(struct shape *shape, uint32_t format, uint64_t width, uint64_t height,
                           uint32_t matrix, uint32_t range, uint64_t size, struct error *error);

/* An image or a tensor whose dimensions are known to be within the limits. */
struct shape shape_make(enum format format, uint32_t width, uint32_t height, uint8_t channels);

/* Plain bytes are one row. A tensor is one plane, with its channels' rows one after another. */
struct plane shape_plane(const struct shape *shape, unsigned index);

/* The bytes from a plane's first to its last, or UINT64_MAX if they are too many to count. */
uint64_t plane_extent(struct plane plane, uint64_t pitch);

#endif
