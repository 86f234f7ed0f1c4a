/* Reads 8-bit YUV4MPEG2 video. */
#ifndef CLIENT_CLI_FORMATS_Y4M_H
#define CLIENT_CLI_FORMATS_Y4M_H

#include "client/cli/errors.h"
#include "client/cli/formats/source.h"

#include <cubatch.h>

#define Y4M_MAGIC "YUV4MPEG2 "
#define Y4M_RATE_BYTES 24U

/* Fills in the job's format, size and range. If the header has a frame rate, such as "25:1", it
 * goes in `rate`. */
bool y4m_read_header(struct source *source, struct cubatch_job *job, char rate[Y4M_RATE_BYTES],
                     struct problem *problem);

/* Reads the line that comes before frame `number`. `got` is false at the end of the video. */
bool y4m_read_marker(struct source *source, uint64_t number, bool *got, struct problem *problem);

#endif
