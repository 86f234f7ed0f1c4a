#include "kernels/engines/image/libraries.h"

#include "kernels/engines/image/codec.h"

#include <dlfcn.h>
#include <pthread.h>

/* The codecs that read come first, by their format. */
enum {
    JPEG_WRITER = IMAGE_FORMATS,
    CODECS
};

static const struct codec *const codecs[CODECS + 1] = {
#ifdef CUBATCH_HAVE_JPEG
    [IMAGE_JPEG] = &jpeg_codec,
    [JPEG_WRITER] = &jpeg_writer_codec,
#endif
#ifdef CUBATCH_HAVE_PNG
    [IMAGE_PNG] = &png_codec,
#endif
#ifdef CUBATCH_HAVE_WEBP
    [IMAGE_WEBP] = &webp_codec,
#endif
#ifdef CUBATCH_HAVE_BMP
    [IMAGE_BMP] = &bmp_codec,
#endif
#ifdef CUBATCH_HAVE_TIFF
    [IMAGE_TIFF] = &tiff_codec,
#endif
#ifdef CUBATCH_HAVE_GIF
    [IMAGE_GIF] = &gif_codec,
#endif
    [CODECS] = NULL, /* C has no empty initialiser. */
};

static const char *const header_packages[IMAGE_FORMATS] = {
    [IMAGE_JPEG] = "libjpeg-dev",
    [IMAGE_PNG] = "libpng-dev",
    [IMAGE_WEBP] = "libwebp-dev",
    [IMAGE_BMP] = "libstb-dev",
    [IMAGE_TIFF] = "libtiff-dev 4.5 or later",
    [IMAGE_GIF] = "libgif-dev",
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *libraries[CODECS];

static enum status load(unsigned index, enum image_format format, struct error *error)
{
    const struct codec *codec = codecs[index];
    const char *verb = codec->encode ? "write" : "read";
    void *library = dlopen(codec->library, RTLD_NOW);

    if (!library)
        return failure(error, STATUS_UNSUPPORTED,
                       "the daemon cannot %s %s files: install the package %s where it runs (%s)",
                       verb, image_format_titles[format], codec->package, dlerror());
    for (size_t i = 0; i < codec->call_count; i++) {
        void *address = dlsym(library, codec->calls[i].name);

        if (!address) {
            (void)dlclose(library);
            return failure(error, STATUS_UNSUPPORTED,
                           "the daemon cannot %s %s files, as its %s has no %s: install a newer "
                           "%s",
                           verb, image_format_titles[format], codec->library, codec->calls[i].name,
                           codec->package);
        }
        memcpy(codec->calls[i].pointer, &address, sizeof address);
    }
    if (codec->prepare)
        codec->prepare();
    libraries[index] = library;
    return STATUS_OK;
}

static enum status find_codec(unsigned index, enum image_format format, const struct codec **codec,
                              struct error *error)
{
    *codec = codecs[index];
    if (!*codec)
        return failure(error, STATUS_UNSUPPORTED,
                       "the daemon was built without support for %s files: install %s, and build "
                       "it again with CUBATCH_IMAGE_LIBRARIES=ON",
                       image_format_titles[format], header_packages[format]);
    pthread_mutex_lock(&lock);

    enum status status = libraries[index] ? STATUS_OK : load(index, format, error);

    pthread_mutex_unlock(&lock);
    return status;
}

enum status image_codec_load(enum image_format format, const struct codec **codec,
                             struct error *error)
{
    return find_codec(format, format, codec, error);
}

enum status jpeg_writer_load(const struct codec **codec, struct error *error)
{
    return find_codec(JPEG_WRITER, IMAGE_JPEG, codec, error);
}

enum status image_library_check(enum image_format format, const char **name, struct error *error)
{
    const struct codec *codec;
    enum status status = image_codec_load(format, &codec, error);

    *name = codec ? codec->library : NULL;
    return status;
}
