/* libjpeg-turbo's headers, and the library that goes with them. */
#ifndef KERNELS_ENGINES_IMAGE_JPEG_LIBRARY_H
#define KERNELS_ENGINES_IMAGE_JPEG_LIBRARY_H

#include <stdio.h>

#include <jpeglib.h>

/* This needs the types above. */
#include <jerror.h>

/* The layout of the structures depends on the version that the headers have. */
#if JPEG_LIB_VERSION == 62
#define JPEG_LIBRARY "libjpeg.so.62"
#define JPEG_PACKAGE "libjpeg62-turbo"
#elif JPEG_LIB_VERSION == 80
#define JPEG_LIBRARY "libjpeg.so.8"
#define JPEG_PACKAGE "libjpeg-turbo8"
#else
#define JPEG_LIBRARY "libjpeg.so"
#define JPEG_PACKAGE "libjpeg-dev"
#endif

#endif
