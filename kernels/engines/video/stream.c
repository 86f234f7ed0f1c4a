#include "kernels/engines/video/stream.h"

#include "kernels/engines/video/decoder.h"
#include "kernels/engines/video/frames.h"
#include "kernels/engines/video/headers.h"

#include <stdlib.h>

/* This is as many as a job is allowed kills from outside. */
#define ATTEMPTS_MAX 8U
/* After this many crashes with no frame between them, the parameter sets may be the cause. */
#define CRASHES_MAX 3U

struct video_stream {
    struct video_decoder decoder;
    struct frame_buffer buffers[VIDEO_FRAMES];
    AVPacket *packet;
    AVFrame *frame;
    bool has_resumed;
    /* The rest is about the present decoder. */
    uint64_t replay_end; /* An earlier decoder may have had the packets before this one. */
    bool needs_headers;  /* Its next packet must bring the log's parameter sets. */
    bool is_draining;
    bool has_keyframe;
    uint64_t keyframe;   /* the packet of the last one */
    uint64_t damage_end; /* as in a logged packet */
    bool is_spoilt;      /* It has reported an error in a frame since that keyframe. */
};

struct video_stream *video_stream_create(const struct video_settings *settings)
{
    struct video_stream *stream = calloc(1, sizeof *stream);

    if (!stream)
        return NULL;
    stream->decoder.settings = *settings;
#ifdef CUBATCH_HAVE_CUDA
    if (settings->backend->info.backend == BACKEND_CUDA)
        stream->decoder.cuda = &video_cuda_calls;
#endif
    return stream;
}

static enum status enter(struct video_stream *stream, struct error *error)
{
    struct video_decoder *decoder = &stream->decoder;

    if (!stream->frame && libav_load(error))
        return error_status(error);
    if ((!stream->packet && !(stream->packet = libav.av_packet_alloc())) ||
        (!stream->frame && !(stream->frame = libav.av_frame_alloc())))
        return failure_memory(error);
    return decoder->cuda ? decoder->cuda->enter(&decoder->device, decoder->settings.backend, error)
                         : STATUS_OK;
}

void video_stream_destroy(struct video_stream *stream)
{
    struct video_decoder *decoder = &stream->decoder;
    struct error unused;

    if (stream->packet) {
        /* This fails only in a lost context, and the host's memory must be freed even then. */
        (void)enter(stream, &unused);
        libav.av_packet_free(&stream->packet);
        libav.av_frame_free(&stream->frame);
    }
    video_decoder_close(decoder);
    for (unsigned i = 0; i < VIDEO_FRAMES; i++)
        frames_free_buffer(decoder->settings.backend, &stream->buffers[i]);
    if (decoder->cuda)
        decoder->cuda->close(&decoder->device);
    free(stream);
}

static enum status open_decoder(struct video_stream *stream, const struct header_bytes *config,
                                struct error *error)
{
    video_decoder_close(&stream->decoder);
    stream->needs_headers = stream->is_draining = stream->has_keyframe = false;
    stream->damage_end = 0;
    return video_decoder_open(&stream->decoder, config, error);
}

static enum status start_replay(struct video_stream *stream, struct error *error)
{
    struct packet_log *log = stream->decoder.settings.log;
    const enum status status = open_decoder(stream, &log_start(log)->config, error);

    log->fed = log_start(log)->first;
    stream->replay_end = log->end;
    stream->needs_headers = true;
    return status;
}

/* libavcodec has failed. That is damage in the data, unless one of these is the cause. */
static enum status note_failure(struct video_stream *stream, int result, struct error *error)
{
    struct video_decoder *decoder = &stream->decoder;
    struct packet_log *log = decoder->settings.log;

    stream->damage_end = log_packet(log, log->fed - 1)->damage_end = log->fed;
    if (decoder->refusal.status) {
        *error = decoder->refusal;
        return error_status(error);
    }
    if (result == AVERROR(ENOMEM))
        return failure_memory(error);
    return decoder->cuda ? decoder->cuda->copy(&decoder->device, NULL, 0, error) : STATUS_OK;
}

static enum status feed_config(struct video_stream *stream, const struct logged_packet *logged,
                               struct error *error)
{
    struct header_bytes config;

    config.size = logged->packet.size;
    log_read(stream->decoder.settings.log, logged, config.bytes);
    return open_decoder(stream, &config, error);
}

/* Gives the decoder the next packet. It carries its number as its time, which its frame keeps. */
static enum status feed(struct video_stream *stream, struct error *error)
{
    struct packet_log *log = stream->decoder.settings.log;
    const struct header_bytes *headers = &log_start(log)->headers;
    const uint32_t prefix = stream->needs_headers ? headers->size : 0;
    const uint64_t number = log->fed++;
    struct logged_packet *logged = log_packet(log, number);
    AVPacket *packet = logged->packet.size ? stream->packet : NULL;

    if (logged->packet.flags & PACKET_CONFIG)
        return feed_config(stream, logged, error);
    if (packet) {
        if (libav.av_new_packet(packet, (int)(prefix + logged->packet.size)) < 0)
            return failure_memory(error);
        memcpy(packet->data, headers->bytes, prefix);
        log_read(log, logged, packet->data + prefix);
        packet->pts = (int64_t)number;
        stream->needs_headers = false;
    }
    stream->is_draining = !packet;
    stream->damage_end = logged->packet.flags & PACKET_DAMAGED ? number + 1 : stream->damage_end;
    logged->damage_end = stream->damage_end;

    const int result = libav.avcodec_send_packet(stream->decoder.context, packet);
    libav.av_packet_unref(stream->packet);
    return result < 0 || stream->decoder.refusal.status ? note_failure(stream, result, error)
                                                        : STATUS_OK;
}

static bool is_keyframe(const AVFrame *frame)
{
#ifdef AV_FRAME_FLAG_KEY
    return frame->flags & AV_FRAME_FLAG_KEY;
#else
    return frame->key_frame;
#endif
}

/* Describes the decoder's frame in the task, and returns whether a job is to get it. */
static bool examine(struct video_stream *stream, struct video_frame *made)
{
    struct packet_log *log = stream->decoder.settings.log;
    const AVFrame *frame = stream->frame;
    const bool is_logged =
        frame->pts >= (int64_t)log_start(log)->first && frame->pts < (int64_t)log->fed;
    const uint64_t number = is_logged ? (uint64_t)frame->pts : log->fed - 1;
    const struct logged_packet *logged = log_packet(log, number);

    if (is_keyframe(frame)) {
        stream->has_keyframe = true;
        stream->keyframe = number;
        stream->is_spoilt = false;
    }
    stream->is_spoilt |= frame->decode_error_flags || (frame->flags & AV_FRAME_FLAG_CORRUPT);
    *made = (struct video_frame){
        .time = logged->packet.time,
        .flags = (is_keyframe(frame) ? FRAME_KEY : 0) |
                 (frame->hw_frames_ctx ? 0 : FRAME_SOFTWARE) |
                 (stream->is_spoilt || logged->damage_end > stream->keyframe ? FRAME_DAMAGED : 0),
        .packet = number,
        .last_position = log_packet(log, log->fed - 1)->packet.position,
        .is_entry_point = is_keyframe(frame) && frame->pict_type == AV_PICTURE_TYPE_I && is_logged};
    return stream->has_keyframe && !(logged->packet.flags & PACKET_HIDDEN) &&
           !(number < stream->replay_end && logged->mark);
}

static enum status store_frame(struct video_stream *stream, struct video_task *task)
{
    struct video_decoder *decoder = &stream->decoder;
    const struct video_settings *settings = &decoder->settings;
    const AVFrame *frame = stream->frame;
    const enum AVPixelFormat format = frames_pixel_format(frame);
    const int width = frame->width - (int)frame->crop_left;
    const int height = frame->height - (int)frame->crop_top;
    struct logged_packet *logged = log_packet(settings->log, task->frame.packet);
    struct frame_buffer *buffer = &stream->buffers[task->frame_index];
    struct shape *shape = &task->frame.shape;

    if (video_decoder_admit(decoder, format, width, height, frame->hw_frames_ctx)) {
        task->error = decoder->refusal;
        return error_status(&task->error);
    }
    if (frames_choose_shape(settings->options, libav.av_pix_fmt_desc_get(format), width, height,
                            shape, &task->error) ||
        frames_copy(settings, decoder->cuda, &decoder->device, frame, shape, buffer, &task->error))
        return error_status(&task->error);
    frames_set_colours(shape, settings->options, frame, &logged->packet);
    task->frame.pixels = buffer->pixels;
    task->has_frame = true;
    logged->mark = MARK_DECODED;
    settings->log->crash_count = 0;
    settings->log->reorder_depth = decoder->context->has_b_frames;
    return STATUS_OK;
}

static enum status decode(struct video_stream *stream, struct video_task *task)
{
    struct video_decoder *decoder = &stream->decoder;
    const struct packet_log *log = decoder->settings.log;
    enum status status = decoder->context ? STATUS_OK : start_replay(stream, &task->error);

    while (!status && !task->has_frame) {
        const int result = libav.avcodec_receive_frame(decoder->context, stream->frame);

        if (result == 0) {
            status = examine(stream, &task->frame) ? store_frame(stream, task) : STATUS_OK;
            libav.av_frame_unref(stream->frame);
            continue;
        }
        if (result != AVERROR(EAGAIN) && result != AVERROR_EOF &&
            note_failure(stream, result, &task->error))
            return error_status(&task->error);
        if (stream->is_draining) {
            libav.avcodec_flush_buffers(decoder->context);
            stream->is_draining = stream->has_keyframe = false;
        }
        if (log->fed == log->end)
            break;
        status = feed(stream, &task->error);
    }
    return status;
}

/* Drops the packets up to the fatal one, which nothing reads again. */
static enum status recover_from_crash(struct video_stream *stream, struct error *error)
{
    struct packet_log *log = stream->decoder.settings.log;
    const uint64_t first = min_u64(max_u64(log->fed, log_start(log)->first + 1), log->end);

    if (log->crash_count >= CRASHES_MAX) {
        struct log_start *start = log_begin_trim(log, log->end);

        start->config.size = start->headers.size = 0;
        log_end_trim(log);
    } else if (first) {
        log_packet(log, first - 1)->packet.flags = 0;
        if (headers_trim_log(log, decoder_codec(&stream->decoder), first, first - 1, error))
            return error_status(error);
    }
    log->has_crashed = false;
    return failure(error, STATUS_BAD_DATA,
                   "a packet crashed the decoder, so the frames up to the next keyframe are lost");
}

/* The first task of a stream learns what the last worker left. */
static enum status resume(struct video_stream *stream, const struct video_task *task,
                          struct error *error)
{
    struct packet_log *log = stream->decoder.settings.log;

    stream->has_resumed = true;
    log_unmark_from(log, task->first_position);
    if (log->attempts > ATTEMPTS_MAX)
        video_note_crash(log);
    return log->has_crashed ? recover_from_crash(stream, error) : STATUS_OK;
}

/* A log that is full drops packets that a decoder may need. If the present one has not had them,
 * the next starts at a keyframe. */
static enum status log_task_packet(struct video_stream *stream, const struct video_task *task,
                                   struct error *error)
{
    struct packet_log *log = stream->decoder.settings.log;
    const uint64_t first = max_u64(task->first_needed, log_first_with_room(log, task->packet.size));
    const enum status status = headers_trim_log(log, decoder_codec(&stream->decoder), first,
                                                min_u64(first + 1, log->end), error);

    if (log->fed < log_start(log)->first)
        video_decoder_close(&stream->decoder);
    log_append(log, &task->packet, task->bytes);
    return status;
}

static enum status run(struct video_stream *stream, struct video_task *task)
{
    struct error *error = &task->error;

    if (enter(stream, error))
        return error_status(error);

    const enum status resumed = stream->has_resumed ? STATUS_OK : resume(stream, task, error);
    if ((task->has_packet && log_task_packet(stream, task, error)) || resumed)
        return error_status(error);
    task->is_refused = task->wants_frame && decode(stream, task);
    return task->is_refused ? error_status(error) : STATUS_OK;
}

void video_stream_run(struct video_stream *stream, struct video_task *task)
{
    struct video_decoder *decoder = &stream->decoder;
    struct packet_log *log = decoder->settings.log;

    decoder->allowed_bytes = task->allowed_bytes;
    decoder->refusal.status = STATUS_OK;
    task->has_frame = task->is_refused = false;
    log->attempts++;
    task->error.status = run(stream, task);
    if (task->error.status)
        video_decoder_close(decoder);
    task->wanted_bytes = decoder_needed_bytes(decoder);
    log->attempts = 0;
}
