#include "client/cli/formats/input_video.h"

#include "client/cli/formats/frame.h"

#include <stdio.h>

#define RAW_HINT "for raw frames, give --size and --format"

/* Puts the input's name before the reason that is in `problem`, and returns false. */
static bool refuse(const struct input *input, bool has_begun, struct problem *problem)
{
    const struct problem reason = *problem;
    const struct source *source = &input->source;

    if (*input->video.refusal.text)
        return fail(problem, "%s; ffmpeg cannot decode it either: %s", input->video.refusal.text,
                    reason.text);
    if (source->url || source->is_hopeless)
        return fail(problem, "cannot read %s: %s", source->name, reason.text);
    if (has_begun)
        return fail(problem, "ffmpeg cannot decode all of %s: %s", source->name, reason.text);
    return fail(problem,
                "ffmpeg cannot decode %s: %s. It is not taken as plain bytes here; " RAW_HINT,
                source->name, reason.text);
}

bool input_fail_without_frames(const struct input *input, const char *reason,
                               struct problem *problem)
{
    return fail(problem, "%s has no frame that decodes%s%s", input->source.name, reason ? ": " : "",
                reason ? reason : "");
}

static void take_shape(struct input *input)
{
    input->job = input->video.frame.shape;
    input->item_bytes = frame_bytes(&input->job);
}

static bool shape_has_changed(const struct input *input)
{
    const struct cubatch_job *next = &input->video.frame.shape;
    const struct cubatch_job *last = &input->job;

    return next->format != last->format || next->width != last->width ||
           next->height != last->height || next->matrix != last->matrix ||
           next->range != last->range;
}

static bool begin_decoding(struct input *input, bool as_images, struct problem *problem)
{
    struct coded_video *video = &input->video;
    const struct decoder_input packets = {video->demuxer, &video->info, &video->log, as_images,
                                          !input->source.is_file};

    input->kind = INPUT_DECODED;
    input->items_read = 0;
    input->items_max = input->is_video ? UINT64_MAX : 1;
    video->log.cursor = 0;
    if (!decoder_open(&video->decoder, &packets, problem) ||
        !decoder_next(video->decoder, &video->frame, &video->has_frame, problem))
        return refuse(input, false, problem);

    /* An image has no line that could mark it as damaged. */
    const char *complaint = decoder_complaint(video->decoder);
    if (as_images && (!video->has_frame || video->frame.is_damaged)) {
        problem_format(problem, "%s", complaint ? complaint : "it is damaged");
        return refuse(input, false, problem);
    }
    if (!video->has_frame)
        return input_fail_without_frames(input, complaint, problem);
    take_shape(input);
    return true;
}

bool input_begin_video(struct input *input, bool as_images, struct problem *problem)
{
    struct coded_video *video = &input->video;

    if (!demuxer_open(&video->demuxer, &input->source, &video->info, problem))
        return refuse(input, false, problem);
    (void)snprintf(input->rate, sizeof input->rate, "%d:%d", video->info.rate[0],
                   video->info.rate[1]);
    video->log.frame_seconds = (double)video->info.rate[1] / video->info.rate[0];
    input->kind = INPUT_PACKETS;
    return (video->info.is_common && !as_images) || begin_decoding(input, as_images, problem);
}

bool input_decode_photo(struct input *input, struct problem *problem)
{
    input->video.refusal = *problem;
    input->video.is_one_picture = true;
    if (input->source.is_file && !source_rewind(&input->source, problem))
        return false;
    return input_begin_video(input, true, problem);
}

bool input_decode_packets(struct input *input, struct problem *problem)
{
    input->video.refusal = *problem;
    if (!begin_decoding(input, false, problem))
        return false;
    /* From here on, an error has nothing to do with the daemon. */
    input->video.refusal.text[0] = '\0';
    return true;
}

bool input_read_packet(struct input *input, struct problem *problem)
{
    struct packet packet;
    const bool read = demuxer_read(input->video.demuxer, &packet, problem);

    return (packet_log_add(&input->video.log, &packet, problem) && read) ||
           refuse(input, true, problem);
}

bool input_read_decoded(struct input *input, void *data, bool *got, struct problem *problem)
{
    struct coded_video *video = &input->video;

    *got = false;
    if (video->is_one_picture && input->items_read)
        return true;
    if (!video->has_frame &&
        !decoder_next(video->decoder, &video->frame, &video->has_frame, problem))
        return refuse(input, true, problem);
    if (video->has_frame && input->items_read && !input->is_video)
        return fail(problem, "%s has more than one image: take them as a video with --frames",
                    input->source.name);
    *got = video->has_frame && !shape_has_changed(input);
    if (*got) {
        decoder_write(video->decoder, data);
        video->has_frame = false;
    }
    return true;
}

bool input_change_shape(struct input *input)
{
    if (input->kind != INPUT_DECODED || !input->video.has_frame)
        return false;
    take_shape(input);
    return true;
}

void input_close_video(struct input *input)
{
    decoder_close(input->video.decoder);
    packet_log_clear(&input->video.log);
    demuxer_close(input->video.demuxer);
}
