/* Turns a picture as its orientation says. */
#ifndef KERNELS_ENGINES_IMAGE_UPRIGHT_H
#define KERNELS_ENGINES_IMAGE_UPRIGHT_H

#include "proto/image_header.h"

/* Neither picture has padding, and they do not overlap. */
void turn_upright(uint8_t *upright, const uint8_t *stored, const struct image_header *header);

#endif
