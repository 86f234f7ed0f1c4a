/* A codec reads or writes one format through its library. No library may print, exit or open a
 * file. */
#ifndef KERNELS_ENGINES_IMAGE_CODEC_H
#define KERNELS_ENGINES_IMAGE_CODEC_H

#include "proto/image/reader.h"

#include <stdatomic.h>
#include <stddef.h>

/* One file, and the picture as that file stores it, before it is turned upright. */
struct decoding {
    struct image_bytes file; /* a private copy, whose header has been read */
    uint32_t width;
    uint32_t height;
    unsigned channels;
    /* This may hold an earlier client's picture, so a codec that succeeds writes all of it. */
    uint8_t *pixels;
    const _Atomic bool *must_stop;
    struct error *error;
};

/* One picture in host memory, and room for its file. */
struct encoding {
    uint8_t *pixels; /* gray or RGB, without padding */
    uint32_t width;
    uint32_t height;
    unsigned channels;
    unsigned quality;
    uint8_t *file;
    uint64_t room;
    const _Atomic bool *must_stop;
    struct error *error;
};

struct library_call {
    const char *name;
    void *pointer; /* the variable that gets the function's address */
};

struct codec {
    const char *library;
    const char *package; /* that has the library, on Debian or Ubuntu */
    const struct library_call *calls;
    size_t call_count;
    void (*prepare)(void); /* May be NULL. It runs once, after the library is loaded. */
    /* A codec has one of these two. */
    enum status (*decode)(const struct decoding *decoding);
    enum status (*encode)(const struct encoding *encoding, uint64_t *file_bytes);
};

/* A codec lists the functions that it needs in a macro that takes X, and this declares them: `lib`
 * has a pointer with the name and the type of each, and `calls` says how to fill that in. */
#define LIBRARY_POINTER(name) __typeof__(name) *(name);
#define LIBRARY_CALL(name) {#name, &lib.name},
#define DECLARE_LIBRARY(list)                                                                      \
    static struct {                                                                                \
        list(LIBRARY_POINTER)                                                                      \
    } lib;                                                                                         \
    static const struct library_call calls[] = {list(LIBRARY_CALL)}

extern const struct codec jpeg_codec;
extern const struct codec jpeg_writer_codec;
extern const struct codec png_codec;
extern const struct codec webp_codec;
extern const struct codec bmp_codec;
extern const struct codec tiff_codec;
extern const struct codec gif_codec;

static inline uint8_t *decoding_row(const struct decoding *decoding, uint64_t y)
{
    return decoding->pixels + y * decoding->width * decoding->channels;
}

/* Fails with STATUS_CANCELLED if nobody wants the picture any more. */
static inline enum status check_stop(const _Atomic bool *must_stop, struct error *error)
{
    if (atomic_load_explicit(must_stop, memory_order_relaxed))
        return failure(error, STATUS_CANCELLED, "the job was cancelled");
    return STATUS_OK;
}

static inline enum status decoding_check_stop(const struct decoding *decoding)
{
    return check_stop(decoding->must_stop, decoding->error);
}

/* Fails unless the library has found the picture that there is room for. */
static inline enum status decoding_check_shape(const struct decoding *decoding, uint64_t width,
                                               uint64_t height, unsigned channels)
{
    if (width != decoding->width || height != decoding->height || channels != decoding->channels)
        return failure(decoding->error, STATUS_BAD_DATA,
                       "the file is damaged: it disagrees with itself on its size or colours");
    return STATUS_OK;
}

/* The brightness that is left under one coloured ink and the black ink, as in Pillow. */
static inline uint8_t light_under_inks(unsigned colour, unsigned black)
{
    unsigned light = 255 - black;

    return (uint8_t)(light - (colour * light + 127) / 255);
}

#endif
