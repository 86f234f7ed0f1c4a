#include "client/cli/formats/decoder.h"

#include "client/cli/formats/picture.h"

#include <stdio.h>
#include <stdlib.h>

struct decoder {
    struct decoder_input input;
    AVCodecContext *codec;
    AVFrame *frame;
    struct picture picture;
    bool has_started;    /* A frame has come. Errors before that are usual in a joined stream. */
    bool has_lost_frame; /* That has happened since the last frame came. */
    bool is_damaged;     /* That has happened since the last keyframe. */
    bool has_ended;
    bool is_cut_off;
    struct problem cut;
    char complaint[256];
};

bool decoder_open(struct decoder **opened, const struct decoder_input *input,
                  struct problem *problem)
{
    const AVCodec *codec = av.avcodec_find_decoder(input->info->parameters->codec_id);
    struct decoder *decoder = *opened = calloc(1, sizeof *decoder);
    struct ffmpeg_log log = {0};

    if (!codec)
        return fail(problem, "it has no decoder for the codec %s", input->info->codec);
    if (!decoder || !(decoder->codec = av.avcodec_alloc_context3(codec)) ||
        !(decoder->frame = av.av_frame_alloc()))
        return fail(problem, "out of memory");
    decoder->input = *input;

    int code = av.avcodec_parameters_to_context(decoder->codec, input->info->parameters);
    /* A thread for each frame would delay frames and their errors. With a thread for each slice,
     * some common codecs do not conceal damage. */
    decoder->codec->thread_type = FF_THREAD_SLICE;
    decoder->codec->thread_count = input->is_live || input->info->is_common;
    ffmpeg_capture(&log);
    if (code >= 0)
        code = av.avcodec_open2(decoder->codec, codec, NULL);
    ffmpeg_capture(NULL);
    return code >= 0 || fail(problem, "%s", ffmpeg_explain(&log, code));
}

static void keep_complaint(struct decoder *decoder, struct ffmpeg_log *log, int code)
{
    if (!*decoder->complaint)
        (void)snprintf(decoder->complaint, sizeof decoder->complaint, "%s",
                       ffmpeg_explain(log, code));
    decoder->has_lost_frame |= code < 0 && decoder->has_started;
}

/* Gives the decoder its next packet. */
static bool feed(struct decoder *decoder, struct problem *problem)
{
    struct packet_log *packets = decoder->input.log;
    struct ffmpeg_log log = {0};

    if (packets->cursor == packets->count) {
        struct packet read;

        decoder->is_cut_off = !demuxer_read(decoder->input.demuxer, &read, &decoder->cut);
        if (!packet_log_add(packets, &read, problem))
            return false;
    }

    /* libavcodec has the configuration already, from the stream or beside a packet. */
    struct packet *packet = &packets->packets[packets->cursor++];
    if (packet->kind == PACKET_CONFIG)
        return true;
    decoder->has_ended = packet->kind == PACKET_END;
    if (packet->coded)
        packet->coded->pts = packet->coded->dts = packet->number;
    ffmpeg_capture(&log);
    const int code = av.avcodec_send_packet(decoder->codec, packet->coded);
    ffmpeg_capture(NULL);
    if (code < 0 || log.has_error) {
        keep_complaint(decoder, &log, code);
        packet->is_damaged = true;
    }
    return code != AVERROR(ENOMEM) || fail(problem, "out of memory");
}

static bool take_frame(struct decoder *decoder, struct decoded_frame *frame,
                       struct problem *problem)
{
    const AVFrame *decoded = decoder->frame;
    const struct frame_note note = packet_log_take(decoder->input.log, decoded->pts);

    decoder->is_damaged = (!note.is_key && (decoder->is_damaged || decoder->has_lost_frame)) ||
                          note.is_damaged || decoded->decode_error_flags ||
                          (decoded->flags & AV_FRAME_FLAG_CORRUPT);
    /* Where every frame is a keyframe, only the next one can show that a frame is missing. */
    *frame = (struct decoded_frame){.time = note.time,
                                    .is_damaged = decoder->is_damaged || decoder->has_lost_frame};
    decoder->has_lost_frame = false;
    decoder->has_started = true;
    if (!picture_take(&decoder->picture, decoded, decoder->input.info, decoder->input.as_images,
                      problem))
        return false;
    frame->shape = decoder->picture.shape;
    return true;
}

bool decoder_next(struct decoder *decoder, struct decoded_frame *frame, bool *got,
                  struct problem *problem)
{
    for (;;) {
        struct ffmpeg_log log = {0};

        ffmpeg_capture(&log);
        const int code = av.avcodec_receive_frame(decoder->codec, decoder->frame);
        ffmpeg_capture(NULL);
        *got = code >= 0;
        if (*got)
            return take_frame(decoder, frame, problem);
        if (code != AVERROR(EAGAIN) && code != AVERROR_EOF)
            keep_complaint(decoder, &log, code);
        if (decoder->has_ended)
            break;
        if (!feed(decoder, problem))
            return false;
    }
    if (decoder->is_cut_off)
        return fail(problem, "%s", decoder->cut.text);
    return !decoder->has_lost_frame ||
           fail(problem, "its last frame is lost: %s", decoder->complaint);
}

void decoder_write(const struct decoder *decoder, uint8_t *data)
{
    picture_write(&decoder->picture, data);
}

const char *decoder_complaint(const struct decoder *decoder)
{
    return *decoder->complaint ? decoder->complaint : NULL;
}

void decoder_close(struct decoder *decoder)
{
    if (!decoder)
        return;
    picture_close(&decoder->picture);
    av.av_frame_free(&decoder->frame);
    av.avcodec_free_context(&decoder->codec);
    free(decoder);
}
