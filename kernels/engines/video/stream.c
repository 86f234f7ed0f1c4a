#include "kernels/engines/video/stream.h"

#include "kernels/engines/video/decoder.h"
#include "kernels/engines/video/frames.h"
#include "kernels/engines/video/recovery.h"

#include <stdlib.h>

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
    bool is_empty; /* It has had no packet since it was opened or drained. */
    bool has_keyframe;
    uint64_t keyframe;   /* the packet of the last one */
    uint64_t damage_end; /* as in a logged packet */
    uint64_t unmarked;   /* the first packet that failed since a frame was marked, plus 1; or 0 */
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
    stream->is_empty = true;
    stream->damage_end = stream->unmarked = 0;
    return video_decoder_open(&stream->decoder, config, error);
}

static enum status start_replay(struct video_stream *stream, struct error *error)
{
    static const struct header_bytes none;
    struct packet_log *log = stream->decoder.settings.log;
    const struct log_start *start = log_start(log);
    /* A configuration that is about to be replaced must not fail the new one. */
    const bool is_replaced =
        start->first < log->end && (log_packet(log, start->first)->packet.flags & PACKET_CONFIG);
    const enum status status = open_decoder(stream, is_replaced ? &none : &start->config, error);

    log->fed = start->first;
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
    if (stream->has_keyframe && !stream->unmarked)
        stream->unmarked = log->fed;
    if (decoder->refusal.status) {
        *error = decoder->refusal;
        return error_status(error);
    }
    if (result == AVERROR(ENOMEM))
        return failure_memory(error);
    return decoder->cuda ? decoder->cuda->copy(&decoder->device, NULL, 0, error) : STATUS_OK;
}

static enum status send_packet(struct video_stream *stream, const AVPacket *packet,
                               struct error *error)
{
    AVCodecContext *context = stream->decoder.context;

    /* An H.264 decoder may start at a keyframe that is not an IDR frame, as in a replay. If that
     * decoder is drained soon after, libavcodec drops its delayed frames unless this flag is set.
     * The flag also lets out frames from before the keyframe, which `examine` drops. */
    context->flags &= ~AV_CODEC_FLAG_OUTPUT_CORRUPT;
    if (!packet && decoder_codec(&stream->decoder) == CODEC_h264)
        context->flags |= AV_CODEC_FLAG_OUTPUT_CORRUPT;

    const int result = libav.avcodec_send_packet(context, packet);
    stream->is_draining = stream->is_empty = !packet;
    libav.av_packet_unref(stream->packet);
    return result < 0 || stream->decoder.refusal.status ? note_failure(stream, result, error)
                                                        : STATUS_OK;
}

/* The old decoder first gives up the frames that it holds back, and then this is called again. */
static enum status feed_config(struct video_stream *stream, const struct logged_packet *logged,
                               struct error *error)
{
    struct packet_log *log = stream->decoder.settings.log;
    struct header_bytes config;

    if (!stream->is_empty)
        return send_packet(stream, NULL, error);
    log->fed++;
    config.size = logged->packet.size;
    log_read(log, logged, config.bytes);
    return open_decoder(stream, &config, error);
}

/* Gives the decoder the next packet. It carries its number as its time, which its frame keeps. */
static enum status feed(struct video_stream *stream, struct error *error)
{
    struct packet_log *log = stream->decoder.settings.log;
    const struct header_bytes *headers = &log_start(log)->headers;
    const uint32_t prefix = stream->needs_headers ? headers->size : 0;
    const uint64_t number = log->fed;
    struct logged_packet *logged = log_packet(log, number);
    AVPacket *packet = logged->packet.size ? stream->packet : NULL;

    if (logged->packet.flags & PACKET_CONFIG)
        return feed_config(stream, logged, error);
    log->fed++;
    if (packet) {
        if (libav.av_new_packet(packet, (int)(prefix + logged->packet.size)) < 0)
            return failure_memory(error);
        memcpy(packet->data, headers->bytes, prefix);
        log_read(log, logged, packet->data + prefix);
        packet->pts = (int64_t)number;
        stream->needs_headers = false;
    }
    stream->damage_end = logged->packet.flags & PACKET_DAMAGED ? number + 1 : stream->damage_end;
    logged->damage_end = stream->damage_end;
    return send_packet(stream, packet, error);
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

    if (video_frame_is_placeholder(frame)) {
        stream->is_spoilt = true;
        return false;
    }
    /* H.264 with intra refresh has no keyframes, so its first frame counts as one. libavcodec gives
     * only complete frames, except during a drain. */
    if (is_keyframe(frame) || (!stream->has_keyframe && !stream->is_draining &&
                               decoder_codec(&stream->decoder) == CODEC_h264)) {
        stream->has_keyframe = true;
        stream->keyframe = number;
        stream->is_spoilt = false;
    }
    stream->is_spoilt |= frame->decode_error_flags || (frame->flags & AV_FRAME_FLAG_CORRUPT);

    /* Some decoders give no frame from the damage to the next keyframe, which then has the mark. */
    const bool is_damaged = stream->is_spoilt || logged->damage_end > stream->keyframe ||
                            (is_keyframe(frame) && stream->unmarked && stream->unmarked <= number);
    stream->unmarked = is_damaged ? 0 : stream->unmarked;
    *made = (struct video_frame){.time = logged->packet.time,
                                 .flags = (is_keyframe(frame) ? FRAME_KEY : 0) |
                                          (frame->hw_frames_ctx ? 0 : FRAME_SOFTWARE) |
                                          (is_damaged ? FRAME_DAMAGED : 0),
                                 .packet = number,
                                 .last_position = log_packet(log, log->fed - 1)->packet.position};
    /* A decoder fills the gaps in a damaged keyframe from earlier frames. */
    made->is_entry_point =
        is_keyframe(frame) && frame->pict_type == AV_PICTURE_TYPE_I && is_logged && !is_damaged;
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

    if (video_decoder_admit(decoder, format, width, height)) {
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

static enum status run(struct video_stream *stream, struct video_task *task)
{
    struct packet_log *log = stream->decoder.settings.log;
    const enum video_codec codec = decoder_codec(&stream->decoder);
    struct error *error = &task->error;

    if (enter(stream, error))
        return error_status(error);

    const enum status resumed =
        stream->has_resumed ? STATUS_OK : recovery_resume(log, codec, task->first_position, error);
    stream->has_resumed = true;
    if (task->has_packet && recovery_log_packet(log, codec, task, error))
        return error_status(error);
    /* If the log has dropped packets that the decoder has not had, the next starts at a keyframe.
     */
    if (log->fed < log_start(log)->first)
        video_decoder_close(&stream->decoder);
    if (resumed)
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
    task->wanted_bytes = decoder->wanted_bytes;
    log->attempts = 0;
}
