/* random_crop: torchvision's RandomResizedCrop. Its op is antialias.h's, on the drawn rectangle. */
#ifndef KERNELS_STEPS_IMAGE_RANDOM_CROP_H
#define KERNELS_STEPS_IMAGE_RANDOM_CROP_H

enum random_crop_option {
    RANDOM_CROP_SIZE,
    RANDOM_CROP_METHOD,
    RANDOM_CROP_SCALE,
    RANDOM_CROP_RATIO,
};

#endif
