/* The engine that decodes video, through libavcodec: with NVDEC on the worker's context, or else in
 * software. A stream is one video's decoder. It reads its packets from a log, so a decoder that is
 * lost, for any reason, is replaced by one that reads the log from its start.
 *
 * Any thread may run a stream's tasks, one at a time. */
#ifndef KERNELS_ENGINES_VIDEO_STREAM_H
#define KERNELS_ENGINES_VIDEO_STREAM_H

#include "kernels/backend/backend.h"
#include "kernels/engines/video/packet_log.h"
#include "kernels/steps/image/decode.h"
#include "kernels/steps/step.h"

#define VIDEO_FRAMES 2U /* A job reads one frame while the next is decoded. */

struct video_stream;

struct video_settings {
    struct backend *backend;
    struct packet_log *log;
    struct option_value options[DECODE_OPTIONS];
    uint64_t pixels_max;
    bool allows_hardware;
};

struct video_frame {
    uint8_t *pixels; /* in device memory, without padding */
    struct shape shape;
    int64_t time;
    uint32_t flags;
    uint64_t packet;        /* the number of the one that it came from */
    uint64_t last_position; /* of the job with the last packet that the decoder needed for it */
    bool is_entry_point;    /* A decoder that starts at its packet makes all later frames. */
};

/* A task first logs its packet, if it has one. It then decodes until it has a frame, or until it
 * has used every packet. */
struct video_task {
    bool has_packet;
    struct packet packet;
    const uint8_t *bytes;
    bool wants_frame;
    unsigned frame_index;    /* which of the stream's buffers the frame goes in */
    uint64_t first_position; /* For a stream's first task: the jobs before this have committed. */
    uint64_t first_needed;   /* The log may drop the packets before this one. */
    uint64_t allowed_bytes;  /* the most memory that the stream may hold */

    /* The engine sets these. */
    bool has_frame;
    struct video_frame frame;
    uint64_t wanted_bytes; /* After STATUS_NO_MEMORY, a task with this allowance may go on. */
    struct error error;
    bool is_refused; /* The error is about the logged packets, so it would come again. */
};

/* Fails with STATUS_UNSUPPORTED in a build that has no libavcodec. */
enum status video_check_build(struct error *error);

/* For diagnosis: loads the library, and gives its file's name, which is NULL in such a build. */
enum status video_library_find(const char **name, struct error *error);

/* It neither blocks nor takes device memory. It returns NULL if memory runs out. */
struct video_stream *video_stream_create(const struct video_settings *settings);

/* Records that the running task will never end, so that a later worker avoids its packet. A
 * signal's handler may call this. */
static inline void video_note_crash(struct packet_log *log)
{
    log->crash_count++;
    log->has_crashed = true;
}

/* These two may block. */
void video_stream_run(struct video_stream *stream, struct video_task *task);
void video_stream_destroy(struct video_stream *stream);

#endif
