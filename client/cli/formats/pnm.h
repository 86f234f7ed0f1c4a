/* Reads Netpbm images: PBM, PGM and PPM, as text or binary, and PAM. Samples are converted to 8
 * bits. */
#ifndef CLIENT_CLI_FORMATS_PNM_H
#define CLIENT_CLI_FORMATS_PNM_H

#include "client/cli/errors.h"
#include "client/cli/formats/source.h"

struct pnm {
    int kind; /* This is the digit after the P that starts the file. */
    uint32_t width;
    uint32_t height;
    uint32_t channels;
    uint32_t maxval;
};

/* Finds whether an image comes next. `before` says that an image has already been read, and then
 * white space is skipped first. */
bool pnm_comes_next(struct source *source, bool before, bool *comes, struct problem *problem);

/* Refuses a size that the source cannot hold. */
bool pnm_read_header(struct source *source, struct pnm *pnm, struct problem *problem);
bool pnm_read_pixels(struct source *source, const struct pnm *pnm, uint8_t *pixels,
                     struct problem *problem);

#endif
