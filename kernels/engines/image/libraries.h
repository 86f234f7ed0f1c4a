/* Loads each format's library when it is first needed. */
#ifndef KERNELS_ENGINES_IMAGE_LIBRARIES_H
#define KERNELS_ENGINES_IMAGE_LIBRARIES_H

#include "proto/image_header.h"

struct codec;

/* Fails with STATUS_UNSUPPORTED and the package to install. A later call tries again. Any thread
 * may call it, and a library stays loaded. */
enum status image_codec_load(enum image_format format, const struct codec **codec,
                             struct error *error);

/* The same, for the codec that writes JPEG files. */
enum status jpeg_writer_load(const struct codec **codec, struct error *error);

/* For diagnosis: loads the library in the same way, and gives its file name, such as
 * "libpng16.so.16". The name is NULL if this build lacks the format. */
enum status image_library_check(enum image_format format, const char **name, struct error *error);

#endif
