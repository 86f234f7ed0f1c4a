/* Keeps a video's log fit for a new worker, and takes over the log that the last one left. */
#ifndef KERNELS_ENGINES_VIDEO_RECOVERY_H
#define KERNELS_ENGINES_VIDEO_RECOVERY_H

#include "kernels/engines/video/stream.h"

/* A stream's first task calls this. It fails if frames are lost, and the video can then go on. */
enum status recovery_resume(struct packet_log *log, enum video_codec codec, uint64_t first_position,
                            struct error *error);

/* Logs the task's packet even if it fails. A log that is full drops packets that a decoder may
 * need. */
enum status recovery_log_packet(struct packet_log *log, enum video_codec codec,
                                const struct video_task *task, struct error *error);

#endif
