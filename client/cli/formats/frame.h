/* The formats of raw frames. */
#ifndef CLIENT_CLI_FORMATS_FRAME_H
#define CLIENT_CLI_FORMATS_FRAME_H

#include <cubatch.h>
#include <stdbool.h>

#define SIDE_MAX (UINT32_C(1) << 20)
#define FRAME_FORMATS "gray, rgb, bgr, nv12, i420, i422 or i444"

/* Accepts the names in FRAME_FORMATS, and ffmpeg's names for the same formats. Returns
 * CUBATCH_BYTES for any other name. */
enum cubatch_format frame_format(const char *name);

uint64_t frame_bytes(const struct cubatch_job *job);

#endif
