/* The video of a pipeline that starts with decode=CODEC.
 *
 * A job's packet is decoded while the job is still in its ring. So the frame's shape is known when
 * the job is taken, a job that fails does not harm later frames, and one packet is decoded while
 * the job before it runs. Jobs are known by their positions in the ring, and run one at a time. */
#ifndef DAEMON_WORKER_RUN_VIDEO_H
#define DAEMON_WORKER_RUN_VIDEO_H

#include "daemon/worker/run/ring_end.h"
#include "kernels/engines/video/stream.h"

enum frame_state {
    FRAME_FREE,
    FRAME_READY,
    FRAME_IN_JOB,
};

struct held_frame {
    enum frame_state state;
    struct video_frame frame;
    struct region region; /* It has a user more while a job reads it. */
};

struct video {
    struct list *queue; /* All videos that want a lane are in this list. */
    struct list link;
    struct list ring_link; /* It is in its ring's list until it is closed. */
    struct ring_end *ring;
    void (*on_progress)(struct ring_end *ring); /* A job that waited may be ready. */
    struct packet_log *log;
    struct video_stream *stream;

    bool is_scheduled; /* It has a task, which is on a lane, or waits for one or for memory. */
    bool is_closed;
    bool lacks_memory;
    struct video_task task;
    struct region *packet_region; /* The task is a user of this, or it is NULL. */
    uint64_t charged_bytes;
    uint64_t waiting_ns; /* since when it has gone without memory, or 0 */

    uint64_t next_position; /* The packets of earlier jobs have been logged, or refused. */
    uint64_t offered_end;   /* It will be this when the task ends. */
    uint64_t first_needed;  /* as in a task */
    bool has_seen_job;
    bool has_lost_packet;
    bool is_starved;    /* The decoder has no frame without another packet. */
    struct error error; /* This is for the next job that gets no frame. */
    unsigned oldest;    /* of the frames */
    struct held_frame frames[VIDEO_FRAMES];

    /* A job is parked if it has been taken and has no frame yet. Either an earlier worker took it,
     * or the decoder lacks memory, and in the ring the job would hold up all that follow it. */
    bool has_parked_job;
    struct journal_job parked_job;
};

/* A job's packet, which lies in a region. */
struct packet_offer {
    struct packet packet;
    struct memory_ref bytes;
};

/* `video` is zeros but for its queue, its ring and its callback. It takes the log even if this
 * fails. */
enum status video_start(struct video *video, struct video_settings settings, struct error *error);

/* A lane frees the video later. Until then its ring must stay. */
void video_close(struct video *video);

/* The lane has destroyed the stream. */
void video_destroy(struct video *video);

/* Whether the video can take the packet of the job at that position now. `is_next` says that no job
 * waits before it. */
bool video_wants_packet(struct video *video, uint64_t position, bool is_next);

/* Call one of these when it wants the packet. The second is for a job that has none, or a bad one.
 */
void video_offer(struct video *video, const struct packet_offer *offer);
void video_pass_over(struct video *video, uint64_t position, bool is_bad);

/* Whether the next job, at that position, can start. If not, the video works towards that. */
bool video_is_ready(struct video *video, uint64_t position);

/* Whether the next job, which is not ready, waits for nothing but the decoder's memory. */
bool video_waits_for_memory(const struct video *video);

/* That job, at that position, starts without a frame. */
void video_stop_waiting(struct video *video, uint64_t position);

/* The frame for that job, or NULL. The second call gives it to the job. */
struct held_frame *video_find_frame(struct video *video, uint64_t position);
void video_take_frame(struct video *video, uint64_t position);

/* Records the outcome of the task, which is not to be tried again. */
void video_finish_task(struct video *video);

#endif
