/* YUV4MPEG2: a line of tags, then for each frame a FRAME line and the planes. */
#ifndef CLI_Y4M_H
#define CLI_Y4M_H

#include "source.h"

#include <cubatch.h>

#define Y4M_MAGIC "YUV4MPEG2 "

/* Fills in the job's format, size and range. */
bool y4m_read_header(struct source *source, struct cubatch_job *job, uint64_t *frame_bytes,
                     struct problem *problem);

/* `got` is false at a clean end. `data` is not used if the whole file is smaller than a frame. */
bool y4m_read_frame(struct source *source, uint64_t number, void *data, uint64_t frame_bytes,
                    bool *got, struct problem *problem);

#endif
