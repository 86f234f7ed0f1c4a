#include "kernels/engines/image/tiff_source.h"

#include <stdio.h>

tmsize_t tiff_source_read(thandle_t handle, void *bytes, tmsize_t size)
{
    struct tiff_source *source = handle;
    struct image_bytes part = image_part(source->file, source->at, (uint64_t)size);

    if (part.size)
        memcpy(bytes, part.start, part.size);
    source->at += part.size;
    source->is_cut_short |= part.size < (uint64_t)size;
    return (tmsize_t)part.size;
}

tmsize_t tiff_source_write(thandle_t handle, void *bytes, tmsize_t size)
{
    (void)handle;
    (void)bytes;
    (void)size;
    return -1;
}

toff_t tiff_source_seek(thandle_t handle, toff_t offset, int whence)
{
    struct tiff_source *source = handle;

    if (whence != SEEK_SET)
        offset += whence == SEEK_CUR ? source->at : source->file.size;
    source->at = offset;
    return offset;
}

toff_t tiff_source_size(thandle_t handle)
{
    return ((struct tiff_source *)handle)->file.size;
}

int tiff_source_close(thandle_t handle)
{
    (void)handle;
    return 0;
}

/* The result of 1 keeps the library from calling the handler that prints. */
int tiff_source_error(TIFF *tiff, void *handle, const char *module, const char *format,
                      va_list arguments)
{
    struct tiff_source *source = handle;

    (void)tiff;
    (void)module;
    if (!*source->complaint)
        (void)vsnprintf(source->complaint, sizeof source->complaint, format, arguments);
    return 1;
}

/* The fax, PackBits and JPEG decoders only warn of damage, and make up the pixels. */
int tiff_source_warning(TIFF *tiff, void *handle, const char *module, const char *format,
                        va_list arguments)
{
    static const char *const harmless[] = {"Old-style LZW", "JPEG strip size exceeds",
                                           "progressive mode"};

    if (!((struct tiff_source *)handle)->is_in_pixels)
        return 1;
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
        if (strstr(format, harmless[i]))
            return 1;
    return tiff_source_error(tiff, handle, module, format, arguments);
}

enum status tiff_source_explain(const struct tiff_source *source, struct error *error)
{
    if (source->is_cut_short)
        return image_cut_short(error, "TIFF");
    return image_damaged(error, "TIFF", "%s",
                         *source->complaint ? source->complaint : "its data is not valid");
}
