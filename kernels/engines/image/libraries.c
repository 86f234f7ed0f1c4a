#include "kernels/engines/image/libraries.h"

#include "kernels/engines/image/codec.h"

#include <dlfcn.h>
#include <pthread.h>

static const struct codec *const codecs[IMAGE_FORMATS + 1] = {
#ifdef CUBATCH_HAVE_JPEG
    [IMAGE_JPEG] = &jpeg_codec,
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
    [IMAGE_FORMATS] = NULL, /* C has no empty initialiser. */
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
static void *libraries[IMAGE_FORMATS];

static enum status load(enum image_format format, struct error *error)
{
    const struct codec *codec = codecs[format];
    void *library = dlopen(codec->library, RTLD_NOW);

    if (!library)
        return failure(error, STATUS_UNSUPPORTED,
                       "the daemon cannot read %s files: install the package %s where it runs (%s)",
                       image_format_titles[format], codec->package, dlerror());
    for (size_t i = 0; i < codec->call_count; i++) {
        void *address = dlsym(library, codec->calls[i].name);

        if (!address) {
            (void)dlclose(library);
            return failure(error, STATUS_UNSUPPORTED,
                           "the daemon cannot read %s files, as its %s has no %s: install a newer "
                           "%s",
                           image_format_titles[format], codec->library, codec->calls[i].name,
                           codec->package);
        }
        memcpy(codec->calls[i].pointer, &address, sizeof address);
    }
    if (codec->prepare)
        codec->prepare();
    libraries[format] = library;
    return STATUS_OK;
}

enum status image_codec_load(enum image_format format, const struct codec **codec,
                             struct error *error)
{
    *codec = codecs[format];
    if (!*codec)
        return failure(error, STATUS_UNSUPPORTED,
                       "the daemon was built without support for %s files: install %s, and build "
                       "it again with CUBATCH_IMAGE_LIBRARIES=ON",
                       image_format_titles[format], header_packages[format]);
    pthread_mutex_lock(&lock);

    enum status status = libraries[format] ? STATUS_OK : load(format, error);

    pthread_mutex_unlock(&lock);
    return status;
}

enum status image_library_check(enum image_format format, const char **name, struct error *error)
{
    const struct codec *codec;
    enum status status = image_codec_load(format, &codec, error);

    *name = codec ? codec->library : NULL;
    return status;
}
