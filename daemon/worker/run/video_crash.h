/* Finds the video whose decoder crashes the worker. Many decode at once, and the thread that gets
 * the signal shows which it is. */
#ifndef DAEMON_WORKER_RUN_VIDEO_CRASH_H
#define DAEMON_WORKER_RUN_VIDEO_CRASH_H

#include "daemon/ipc/inflight.h"
#include "kernels/engines/video/packet_log.h"

/* Handles the signals of a crash from now on. Each still ends the process as it would have. */
void video_crash_watch(struct inflight_table *inflight);

/* A crash of the calling thread is now the fault of that log's video, or if it is NULL, of none. */
void video_crash_blame(struct packet_log *log);

#endif
