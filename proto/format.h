/* The shape of a value: what its elements are, and how they are arranged in planes and rows. */
#ifndef PROTO_FORMAT_H
#define PROTO_FORMAT_H

#include "proto/bounds.h"
#include "proto/util/error.h"

#include <stdbool.h>
#include <stdint.h>

#define PLANES_MAX 3

/* The numbers and names in both tables are part of the protocol: add rows, and never change one.
 * The last column here is the size of an element in bytes. */
#define TYPE_TABLE(X)                                                                              \
    X(U8, 0, "u8", 1)                                                                              \
    X(I8, 1, "i8", 1)                                                                              \
    X(U16, 2, "u16", 2)                                                                            \
    X(I16, 3, "i16", 2)                                                                            \
    X(U32, 4, "u32", 4)                                                                            \
    X(I32, 5, "i32", 4)                                                                            \
    X(U64, 6, "u64", 8)                                                                            \
    X(I64, 7, "i64", 8)                                                                            \
    X(F16, 8, "f16", 2)                                                                            \
    X(F32, 9, "f32", 4)                                                                            \
    X(F64, 10, "f64", 8)                                                                           \
    X(BF16, 11, "bf16", 2)

enum element_type {
#define X(symbol, number, ...) TYPE_##symbol = (number),
    TYPE_TABLE(X)
#undef X
    TYPE_COUNT
};

extern const struct type_info {
    const char *name;
    uint8_t bytes;
} type_infos[TYPE_COUNT];

enum format_family {
    FAMILY_BYTES,  /* a run of elements, of any length */
    FAMILY_ARRAY,  /* a packed array, with a type and dimensions of its own */
    FAMILY_PIXELS, /* a gray picture, or one with interleaved colours */
    FAMILY_YUV,
    FAMILY_TENSOR, /* a picture in floats, with a block of rows for each channel */
    FAMILY_RECORD,
};

/* After the name come the family, the element type, the planes, the channels, and the log2 of the
 * chroma subsampling across and down. A new kind of record needs no row: its format is RECORD. */
#define FORMAT_TABLE(X)                                                                            \
    X(BYTES, 0, "bytes", BYTES, U8, 1, 0, 0, 0)                                                    \
    X(GRAY, 1, "gray", PIXELS, U8, 1, 1, 0, 0)                                                     \
    X(RGB, 2, "rgb", PIXELS, U8, 1, 3, 0, 0)                                                       \
    X(BGR, 3, "bgr", PIXELS, U8, 1, 3, 0, 0)                                                       \
    X(NV12, 4, "nv12", YUV, U8, 2, 3, 1, 1)                                                        \
    X(I420, 5, "i420", YUV, U8, 3, 3, 1, 1)                                                        \
    X(I422, 6, "i422", YUV, U8, 3, 3, 1, 0)                                                        \
    X(I444, 7, "i444", YUV, U8, 3, 3, 0, 0)                                                        \
    X(TENSOR_F32, 8, "tensor_f32", TENSOR, F32, 1, 0, 0, 0)                                        \
    X(TENSOR_F16, 9, "tensor_f16", TENSOR, F16, 1, 0, 0, 0)                                        \
    X(STATS, 10, "stats", RECORD, U64, 1, 0, 0, 0)                                                 \
    X(F32, 11, "f32", BYTES, F32, 1, 0, 0, 0)                                                      \
    X(SUM, 12, "sum", RECORD, U64, 1, 0, 0, 0)                                                     \
    X(HISTOGRAM, 13, "histogram", RECORD, U64, 1, 0, 0, 0)                                         \
    X(BBOX, 14, "bbox", RECORD, U64, 1, 0, 0, 0)                                                   \
    X(ARRAY, 15, "array", ARRAY, U8, 1, 0, 0, 0)                                                   \
    X(RECORD, 16, "record", RECORD, U64, 1, 0, 0, 0)                                               \
    X(JPEG, 17, "jpeg", BYTES, U8, 1, 0, 0, 0)

enum format {
#define X(symbol, number, ...) FORMAT_##symbol = (number),
    FORMAT_TABLE(X)
#undef X
    FORMAT_COUNT
};

extern const struct format_info {
    const char *name;
    enum format_family family;
    enum element_type type;
    uint8_t planes;
    uint8_t channels;
    uint8_t chroma_shift_x;
    uint8_t chroma_shift_y;
} format_infos[FORMAT_COUNT];

enum matrix {
    MATRIX_BT601,
    MATRIX_BT709,
    MATRIX_BT2020, /* with non-constant luminance */
    MATRIX_COUNT
};

enum range {
    RANGE_LIMITED,
    RANGE_FULL,
    RANGE_COUNT
};

struct sides {
    uint32_t width;
    uint32_t height;
};

struct shape {
    uint64_t size; /* in bytes, without padding */
    /* The outermost comes first. The planes of YUV differ in size, so it is a run of bytes here. */
    uint64_t dimensions[RANK_MAX];
    uint8_t rank;
    uint8_t format;
    uint8_t type;
    /* The rest describes a picture, and is 0 for any other value. See shape_has_source too. */
    uint8_t channels;
    uint8_t matrix;
    uint8_t range;
    bool is_from_model; /* Its elements are not the points that `to_source` takes. */
    bool is_drawn;      /* A random step has moved its pixels, so `to_source` is all zeros. */
    uint32_t width;
    uint32_t height;
    /* The point (x, y) shows the point (t[0] x + t[1] y + t[2], t[3] x + t[4] y + t[5]) of the
     * job's input. The origin is the top left corner of the top left pixel. */
    double to_source[6];
    /* What `tensor` and models make of a picture keeps its transform, and these sides too. */
    struct sides picture; /* whose points the transform takes */
    struct sides source;  /* of the job's input */
};

struct plane {
    uint64_t row_bytes;
    uint64_t rows;
};

/* These return FORMAT_COUNT or TYPE_COUNT for an unknown name. */
enum format format_from_name(const char *name);
enum element_type type_from_name(const char *name);

/* These two check a client's description of an input. `size` counts only for bytes and f32. */
enum status shape_of_input(struct shape *shape, uint32_t format, uint64_t width, uint64_t height,
                           uint32_t matrix, uint32_t range, uint64_t size, struct error *error);
enum status shape_of_array(struct shape *shape, uint32_t type, uint64_t rank,
                           const uint64_t *dimensions, struct error *error);

/* Makes a picture whose sides are known to be within the limits. It is its own source. */
struct shape shape_make(enum format format, uint32_t width, uint32_t height, uint8_t channels);

/* Makes a run of elements, or a record. */
struct shape shape_make_run(enum format format, uint64_t size);

/* Returns whether two shapes describe the same arrangement of bytes. It ignores `to_source`. */
bool shapes_match(const struct shape *a, const struct shape *b);

/* Writes a phrase for messages, such as "rgb 640x360" or "an array of i32 (2, 3)". */
#define SHAPE_TEXT_BYTES 96U
const char *shape_text(const struct shape *shape, char text[SHAPE_TEXT_BYTES]);

static inline enum format_family shape_family(const struct shape *shape)
{
    return format_infos[shape->format].family;
}

/* Returns whether the value is a picture, or an array that `tensor` made of one. */
static inline bool shape_has_source(const struct shape *shape)
{
    return shape->width || (shape->source.width && !shape->is_from_model);
}

static inline uint64_t subsample(uint64_t length, unsigned shift)
{
    return (length + (1U << shift) - 1) >> shift;
}

/* A value that is not a picture is one row. A tensor is one plane, with its channels' rows one
 * after another. */
static inline struct plane shape_plane(const struct shape *shape, unsigned index)
{
    const struct format_info *info = &format_infos[shape->format];
    const uint64_t width = shape->width;
    const uint64_t height = shape->height;

    switch (info->family) {
    case FAMILY_PIXELS:
        return (struct plane){width * shape->channels, height};
    case FAMILY_TENSOR:
        return (struct plane){width * type_infos[info->type].bytes, height * shape->channels};
    case FAMILY_YUV:
        if (index == 0)
            return (struct plane){width, height};
        return (struct plane){subsample(width, info->chroma_shift_x) * (info->planes == 2 ? 2 : 1),
                              subsample(height, info->chroma_shift_y)};
    default:
        return (struct plane){shape->size, 1};
    }
}

/* Returns how many bytes lie from a plane's first byte to its last, or UINT64_MAX on overflow. */
static inline uint64_t plane_extent(struct plane plane, uint64_t pitch)
{
    uint64_t extent = 0;

    if (__builtin_mul_overflow(plane.rows - 1, pitch, &extent) ||
        __builtin_add_overflow(extent, plane.row_bytes, &extent))
        return UINT64_MAX;
    return extent;
}

#endif
