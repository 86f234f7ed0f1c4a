/* Runs the videos' tasks on threads of their own, and gives their decoders memory. Videos take
 * turns, a frame at a time. */
#ifndef DAEMON_WORKER_SCHEDULE_VIDEO_LANES_H
#define DAEMON_WORKER_SCHEDULE_VIDEO_LANES_H

#include "daemon/worker/schedule/lanes.h"

/* Returns whether it may have changed anything. */
bool video_lanes_dispatch(struct scheduler *scheduler, uint64_t now_ns);

/* It fails if the device is lost, or if a decoder has hung. */
enum status video_lanes_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                                struct error *error);

/* Whether either call may have anything to do. */
static inline bool video_lanes_are_active(const struct scheduler *scheduler)
{
    const struct video_lanes *videos = &scheduler->videos;

    return videos->busy_count || !list_is_empty(&videos->queue) ||
           !list_is_empty(&videos->short_of_memory);
}

/* When they must next be called, even if no task ends; or NEVER_NS. */
uint64_t video_lanes_next_ns(const struct scheduler *scheduler);

/* No video is left by now. */
void video_lanes_stop(struct scheduler *scheduler);

#endif
