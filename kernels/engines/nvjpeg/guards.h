/* Where a damaged scan runs out of data, the JPEG hardware stops and reports no error. The rest of
 * the picture is then whatever its slot held before, which may be another client's. Other damage
 * does not stop it. A guard hides the earlier picture, and makes the short scan visible in a few
 * pixels near the picture's end, which are its tail. */
#ifndef KERNELS_ENGINES_NVJPEG_GUARDS_H
#define KERNELS_ENGINES_NVJPEG_GUARDS_H

#include "kernels/engines/nvjpeg/markers.h"

enum guard {
    GUARD_NONE,
    /* The scan gets enough bytes of 0 for a whole picture, so it cannot run out. An intact scan
     * never reaches them. They decode to one pattern, the same in every block. */
    GUARD_PADDING,
    /* A blank picture of the same layout goes through the slot first. This takes as long as the
     * file does, so it is only for files that padding does not suit. */
    GUARD_BLANK,
    GUARDS
};

#define BLANK_LEVEL 128 /* every sample of a blank */
#define TAIL_BYTES_MAX ((size_t)16 * 3)

struct tail {
    uint64_t offset; /* in the picture as it is stored */
    uint64_t size;
};

enum guard guard_choose(const struct jpeg_copy *copy, const struct image_header *header);

/* The most bytes that either guard writes for a file of that size. */
uint64_t guard_bytes_max(uint64_t file_bytes, const struct image_header *header);

/* Makes the copy longer, in its place. */
void guard_pad(struct jpeg_copy *copy, const struct image_header *header);

/* Writes the copy's blank to `blank->bytes`. */
void guard_write_blank(struct jpeg_copy *blank, const struct jpeg_copy *copy,
                       const struct image_header *header);

struct tail guard_find_tail(enum guard guard, const struct image_header *header);

/* Whether these bytes of the decoded tail are the guard's. An intact picture may look so too. */
bool guard_shows(enum guard guard, const struct image_header *header, const uint8_t *tail);

#endif
