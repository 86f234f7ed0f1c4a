/* encode: a picture as the bytes of a JPEG file. */
#ifndef KERNELS_STEPS_IMAGE_ENCODE_H
#define KERNELS_STEPS_IMAGE_ENCODE_H

enum {
    ENCODE_FORMAT,
    ENCODE_QUALITY
};

#endif
