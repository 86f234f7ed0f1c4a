/* Recognises a file that holds one coded image, which the daemon can decode. An animation, and a
 * stream of images such as MJPEG, start in the same way but are videos. */
#ifndef CLIENT_CLI_FORMATS_PHOTO_H
#define CLIENT_CLI_FORMATS_PHOTO_H

#include "client/cli/formats/source.h"
#include "proto/bounds.h"
#include "proto/image_header.h"

#define PHOTO_FORMATS "JPEG, PNG, WebP, BMP, TIFF or GIF"
#define PHOTO_BYTES_MAX GIB

/* Which further images make a file a video. */
enum photo_search {
    SEARCH_NONE,
    SEARCH_ADJACENT, /* An animation does, and an image that directly follows the first. */
    SEARCH_ANYWHERE, /* A JPEG image after other data does too. */
    SEARCH_ALL,      /* The extra pictures that a phone attaches to a JPEG file do too. */
};

struct photo {
    bool is_single; /* The rest is valid only if this is set. */
    bool is_cut_short;
    uint64_t size;
    struct image_header header;
};

/* Looks at the source without consuming anything. If it is a single image, all of it is then in the
 * source's buffer. This does not read the header. */
bool photo_inspect(struct source *source, enum photo_search search, struct photo *photo,
                   struct problem *problem);

/* Call this after photo_inspect has found a single image. */
bool photo_read_header(struct source *source, struct photo *photo, struct problem *problem);

/* Copies the whole file to `data`. A pipe's bytes stay in its buffer, in case FFmpeg needs them. */
bool photo_read(struct source *source, const struct photo *photo, uint8_t *data,
                struct problem *problem);

#endif
