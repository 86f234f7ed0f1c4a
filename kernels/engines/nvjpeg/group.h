/* Decodes files together, so that each still succeeds or fails by itself. */
#ifndef KERNELS_ENGINES_NVJPEG_GROUP_H
#define KERNELS_ENGINES_NVJPEG_GROUP_H

#include "kernels/engines/nvjpeg/decoder.h"

/* Leaves the item to the next engine. */
void jpeg_pass_on(struct engine_item *item, const char *cause);

/* Fails the item, and returns true, if it must stop. */
bool jpeg_is_cancelled(struct engine_item *item);

/* The files all have the same number of channels, and the same guard. It fails the items that it
 * does not decode, or whose guard shows, and may overwrite the array. */
void jpeg_decode_group(struct jpeg_decoder *decoder, struct jpeg_file *files, unsigned count);

#endif
