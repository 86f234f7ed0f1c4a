/* Some streams send their parameter sets only once. The log keeps those when it drops their packet,
 * so that a new decoder can start at a later keyframe. */
#ifndef KERNELS_ENGINES_VIDEO_HEADERS_H
#define KERNELS_ENGINES_VIDEO_HEADERS_H

#include "kernels/engines/video/stream.h"

/* Drops the packets before `first`. It looks for parameter sets in those before `search_end`. */
enum status headers_trim_log(struct packet_log *log, enum video_codec codec, uint64_t first,
                             uint64_t search_end, struct error *error);

#endif
