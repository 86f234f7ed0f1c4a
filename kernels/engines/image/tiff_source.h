/* The callbacks through which libtiff reads a file in memory, and complains about it. */
#ifndef KERNELS_ENGINES_IMAGE_TIFF_SOURCE_H
#define KERNELS_ENGINES_IMAGE_TIFF_SOURCE_H

#include "proto/image/reader.h"

#include <stdarg.h>
#include <tiffio.h>

/* Each callback's `handle` is one of these. */
struct tiff_source {
    struct image_bytes file;
    uint64_t at;
    bool is_cut_short;
    bool is_in_pixels;             /* Until then, warnings are about tags, and do no harm. */
    char complaint[MESSAGE_BYTES]; /* the first that matters, or empty */
};

tmsize_t tiff_source_read(thandle_t handle, void *bytes, tmsize_t size);
tmsize_t tiff_source_write(thandle_t handle, void *bytes, tmsize_t size);
toff_t tiff_source_seek(thandle_t handle, toff_t offset, int whence);
toff_t tiff_source_size(thandle_t handle);
int tiff_source_close(thandle_t handle);
int tiff_source_error(TIFF *tiff, void *handle, const char *module, const char *format,
                      va_list arguments) __attribute__((format(printf, 4, 0)));
int tiff_source_warning(TIFF *tiff, void *handle, const char *module, const char *format,
                        va_list arguments) __attribute__((format(printf, 4, 0)));

/* Says why the library has failed. */
enum status tiff_source_explain(const struct tiff_source *source, struct error *error);

#endif
