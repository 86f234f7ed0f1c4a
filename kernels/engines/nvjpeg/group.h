/* Decodes files together, so that each still succeeds or fails by itself. */
#ifndef KERNELS_ENGINES_NVJPEG_GROUP_H
#define KERNELS_ENGINES_NVJPEG_GROUP_H

#include "kernels/engines/nvjpeg/decoder.h"

/* Leaves the item to the next engine. */
void jpeg_pass_on(struct engine_item *item, const char *cause);

/* Fails the item, and returns true, if it must stop. */
bool jpeg_is_cancelled(struct engine_item *item);

/* The files all have the same number of channels. It fails the items that it does not decode, and
 * may overwrite the array.
 *
 * The hardware stops without a word where a damaged scan runs out of data. The rest of the picture
 * is then whatever its slot held before. With `wipes`, each file's blank goes through the
 * slot first, and a picture whose end is still blank is passed on. */
void jpeg_decode_group(struct jpeg_decoder *decoder, struct jpeg_file *files, unsigned count,
                       bool wipes);

#endif
