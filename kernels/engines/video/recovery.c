#include "kernels/engines/video/recovery.h"

#include "kernels/engines/video/headers.h"

/* This is as many as a job is allowed kills from outside. */
#define ATTEMPTS_MAX 8U
/* After this many crashes with no frame between them, the parameter sets may be the cause. */
#define CRASHES_MAX 3U

/* Drops the packets up to the fatal one, which nothing reads again. */
static enum status recover_from_crash(struct packet_log *log, enum video_codec codec,
                                      struct error *error)
{
    const uint64_t first = min_u64(max_u64(log->fed, log_start(log)->first + 1), log->end);

    if (log->crash_count >= CRASHES_MAX) {
        struct log_start *start = log_begin_trim(log, log->end);

        start->config.size = start->headers.size = 0;
        log_end_trim(log);
    } else if (first) {
        log_packet(log, first - 1)->packet.flags = 0;
        if (headers_trim_log(log, codec, first, first - 1, error))
            return error_status(error);
    }
    log->has_crashed = false;
    return failure(error, STATUS_BAD_DATA,
                   "a packet crashed the decoder, so the frames up to the next keyframe are lost");
}

enum status recovery_resume(struct packet_log *log, enum video_codec codec, uint64_t first_position,
                            struct error *error)
{
    log_unmark_from(log, first_position);
    if (log->attempts > ATTEMPTS_MAX)
        video_note_crash(log);
    if (log->has_crashed)
        return recover_from_crash(log, codec, error);
    if (log->overflow && log->overflow == log_start(log)->first)
        return failure(error, STATUS_BAD_DATA,
                       "the worker was replaced, and frames up to the next keyframe may be lost: "
                       "send a keyframe at least every %u packets and %u MiB",
                       LOG_PACKETS - 1, (unsigned)(LOG_DATA_BYTES / MIB) - 1);
    return STATUS_OK;
}

enum status recovery_log_packet(struct packet_log *log, enum video_codec codec,
                                const struct video_task *task, struct error *error)
{
    const uint64_t first = max_u64(task->first_needed, log_first_with_room(log, task->packet.size));

    if (first > max_u64(task->first_needed, log_start(log)->first))
        log->overflow = first;

    const enum status status =
        headers_trim_log(log, codec, first, min_u64(first + 1, log->end), error);
    log_append(log, &task->packet, task->bytes);
    return status;
}
