#include "client/cli/formats/demuxer.h"

#include "client/cli/formats/container.h"
#include "client/cli/formats/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_RATE 25
#define RATE_MAX 1000

struct demuxer {
    struct container container;
    AVStream *stream;
    enum AVCodecID codec;
    int64_t start;    /* Times count from this one. */
    AVPacket *next;   /* This has been read, and not given out yet. */
    bool owes_config; /* The stream's configuration has not been given out yet. */
    bool gave_config; /* The configuration that `next` carries has been given out. */
    bool has_started;
    bool is_damaged; /* The demuxer has complained since the last packet. */
    bool is_cut_off; /* It has complained at the end of the data. */
};

static const char *common_name(enum AVCodecID codec)
{
    static const struct {
        enum AVCodecID codec;
        const char *name;
    } codecs[] = {{AV_CODEC_ID_H264, "h264"},        {AV_CODEC_ID_HEVC, "hevc"},
                  {AV_CODEC_ID_VP8, "vp8"},          {AV_CODEC_ID_VP9, "vp9"},
                  {AV_CODEC_ID_AV1, "av1"},          {AV_CODEC_ID_MJPEG, "mjpeg"},
                  {AV_CODEC_ID_MPEG2VIDEO, "mpeg2"}, {AV_CODEC_ID_MPEG4, "mpeg4"}};

    for (size_t i = 0; i < sizeof codecs / sizeof codecs[0]; i++)
        if (codec == codecs[i].codec)
            return codecs[i].name;
    return NULL;
}

static bool is_video(const AVStream *stream)
{
    return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
           !(stream->disposition & AV_DISPOSITION_ATTACHED_PIC);
}

static AVStream *find_video(const AVFormatContext *format)
{
    for (unsigned i = 0; i < format->nb_streams; i++)
        if (is_video(format->streams[i]))
            return format->streams[i];
    return NULL;
}

static const AVPacketSideData *find_side_data(const AVPacketSideData *list, int count,
                                              enum AVPacketSideDataType type)
{
    for (int i = 0; i < count; i++)
        if (list[i].type == type)
            return &list[i];
    return NULL;
}

/* Many demuxers report lost data and a missing end only in the log. */
static void note_complaint(struct demuxer *demuxer)
{
    struct container *container = &demuxer->container;

    if (!container->log.has_error || demuxer->is_cut_off)
        return;
    demuxer->is_cut_off = container->io && container->io->eof_reached;
    demuxer->is_damaged |= !demuxer->is_cut_off && demuxer->has_started;
    container->log.has_error = demuxer->is_cut_off;
}

/* Reads the video's next packet into `next`, which stays NULL at the end. */
static bool read_next(struct demuxer *demuxer, struct problem *problem)
{
    struct container *container = &demuxer->container;
    struct source *source = container->source;
    int code = 0;

    /* Nothing says whether a read from the network will block. */
    if (source->url && source->on_stall && !source->on_stall(source->stall_context, problem))
        return false;
    container_extend_deadline(container);
    while (code >= 0 || (code == AVERROR(EAGAIN) && !container->has_failed)) {
        av.av_packet_free(&demuxer->next);
        if (!(demuxer->next = av.av_packet_alloc()))
            return fail(problem, "out of memory");
        ffmpeg_capture(&container->log);
        code = av.av_read_frame(container->format, demuxer->next);
        ffmpeg_capture(NULL);
        if (container_is_interrupted(container))
            code = AVERROR_EXIT;
        if (code >= 0 || code == AVERROR_EOF)
            note_complaint(demuxer);
        if (code < 0)
            continue;

        AVStream *stream = container->format->streams[demuxer->next->stream_index];
        if (!demuxer->stream && is_video(stream))
            demuxer->stream = stream;
        if (stream == demuxer->stream && demuxer->next->size > 0)
            return true;
    }
    av.av_packet_free(&demuxer->next);
    /* Multipart JPEG ends with a boundary, which its demuxer takes for the start of a frame. */
    if (code == AVERROR_INVALIDDATA && strcmp(container->format->iformat->name, "mpjpeg") == 0 &&
        container->io->eof_reached)
        code = AVERROR_EOF;
    return (code == AVERROR_EOF && !demuxer->is_cut_off) ||
           container_fail(container, code, problem);
}

static AVRational find_rate(const struct demuxer *demuxer)
{
    const AVStream *stream = demuxer->stream;
    const int64_t ticks = demuxer->next->duration;
    const AVRational by_packet = {stream->time_base.den,
                                  ticks > 0 && ticks < INT_MAX / stream->time_base.num
                                      ? (int)ticks * stream->time_base.num
                                      : 0};
    /* The demuxer of a bare stream makes up its rate, but the parser may find the true one. */
    const bool is_bare = demuxer->container.format->iformat->flags & AVFMT_NOTIMESTAMPS;
    const AVRational rates[] = {is_bare ? by_packet : stream->r_frame_rate, stream->avg_frame_rate,
                                by_packet};

    for (size_t i = 0; i < sizeof rates / sizeof rates[0]; i++) {
        AVRational rate = rates[i];

        if (rate.num > 0 && rate.den > 0 && rate.num / rate.den < RATE_MAX) {
            /* The result says only whether it is exact, which it always is with this limit. */
            (void)av.av_reduce(&rate.num, &rate.den, rate.num, rate.den, INT_MAX);
            return rate;
        }
    }
    return (AVRational){DEFAULT_RATE, 1};
}

static void describe(const struct demuxer *demuxer, struct video_info *info)
{
    const AVCodecParameters *parameters = demuxer->stream->codecpar;
    const char *name = common_name(parameters->codec_id);
    const AVRational rate = find_rate(demuxer);
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
    const AVPacketSideData *display = find_side_data(
        parameters->coded_side_data, parameters->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
#else
    const AVPacketSideData *display = find_side_data(
        demuxer->stream->side_data, demuxer->stream->nb_side_data, AV_PKT_DATA_DISPLAYMATRIX);
#endif

    *info = (struct video_info){.codec = name ? name : av.avcodec_get_name(parameters->codec_id),
                                .is_common = name,
                                .matrix = picture_matrix(parameters->color_space),
                                .range = parameters->color_range == AVCOL_RANGE_JPEG
                                             ? CUBATCH_FULL_RANGE
                                             : CUBATCH_LIMITED_RANGE,
                                .rate = {rate.num, rate.den},
                                .parameters = parameters};
    if (display)
        info->orientation = picture_orientation(display->data, (size_t)display->size);
}

/* FFmpeg's analysis of the streams decodes frames, and holds a live stream up for seconds. The
 * common codecs do not need it, but some others keep what their decoder needs among their packets.
 */
static void analyse_if_needed(struct demuxer *demuxer)
{
    struct container *container = &demuxer->container;

    if (!demuxer->stream || common_name(demuxer->stream->codecpar->codec_id))
        return;
    if (!container->source->is_file) {
        container->format->fps_probe_size = 0;
        container->format->max_analyze_duration = AV_TIME_BASE / 2;
    }
    ffmpeg_capture(&container->log);
    /* After a failure the decoder may still cope, and otherwise it gives the error. */
    (void)av.avformat_find_stream_info(container->format, NULL);
    ffmpeg_capture(NULL);
    note_complaint(demuxer);
}

bool demuxer_open(struct demuxer **opened, struct source *source, struct video_info *info,
                  struct problem *problem)
{
    *opened = NULL;
    if (!ffmpeg_load(problem)) {
        source->is_hopeless = true;
        return false;
    }

    struct demuxer *demuxer = *opened = calloc(1, sizeof *demuxer);
    if (!demuxer)
        return fail(problem, "out of memory");
    if (!container_open(&demuxer->container, source, problem))
        return false;

    AVFormatContext *format = demuxer->container.format;
    demuxer->stream = find_video(format);
    for (unsigned i = 0; demuxer->stream && i < format->nb_streams; i++)
        if (format->streams[i] != demuxer->stream)
            format->streams[i]->discard = AVDISCARD_ALL;
    analyse_if_needed(demuxer);
    /* In some formats a stream appears only with its first packet. */
    if ((demuxer->stream || (format->ctx_flags & AVFMTCTX_NOHEADER)) &&
        !read_next(demuxer, problem))
        return false;
    if (!demuxer->next || !demuxer->stream)
        return fail(problem, demuxer->stream ? "it finds no frame" : "it has no video stream");
    demuxer->codec = demuxer->stream->codecpar->codec_id;
    demuxer->start = demuxer->stream->start_time;
    demuxer->owes_config = demuxer->stream->codecpar->extradata_size > 0;
    describe(demuxer, info);
    return true;
}

void demuxer_close(struct demuxer *demuxer)
{
    if (!demuxer)
        return;
    av.av_packet_free(&demuxer->next);
    if (demuxer->container.source)
        container_close(&demuxer->container);
    free(demuxer);
}

static bool give_config(const struct demuxer *demuxer, const uint8_t *data, size_t size,
                        struct packet *packet, struct problem *problem)
{
    AVPacket *copy = av.av_packet_alloc();

    if (!copy || av.av_new_packet(copy, (int)size) < 0) {
        av.av_packet_free(&copy);
        return fail(problem, "out of memory");
    }
    *packet = (struct packet){.kind = PACKET_CONFIG,
                              .coded = copy,
                              .data = memcpy(copy->data, data, size),
                              .size = size,
                              .drains_first = demuxer->has_started};
    return true;
}

/* Looks among the packet's start codes for a sequence's header. */
static bool has_headers(enum AVCodecID codec, const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size;

    while ((data = memmem(data, (size_t)(end - data), "\0\0\1", 3)) && (data += 3) < end)
        if ((codec == AV_CODEC_ID_H264 && (*data & 0x1F) == 7) ||
            (codec == AV_CODEC_ID_HEVC && *data >> 1 == 33) ||
            (codec == AV_CODEC_ID_MPEG2VIDEO && *data == 0xB3) ||
            (codec == AV_CODEC_ID_MPEG4 && *data >> 4 == 2))
            return true;
    return false;
}

static void give_frame(struct demuxer *demuxer, struct packet *packet)
{
    const AVRational unit = demuxer->stream->time_base;
    AVPacket *coded = demuxer->next;
    const bool is_key = coded->flags & AV_PKT_FLAG_KEY;
    /* For a bare stream, libavformat makes up times that may not be in the order of display. */
    const bool has_time = coded->pts != AV_NOPTS_VALUE &&
                          !(demuxer->container.format->iformat->flags & AVFMT_NOTIMESTAMPS);

    if (demuxer->start == AV_NOPTS_VALUE)
        demuxer->start = coded->pts;
    *packet = (struct packet){
        .coded = coded,
        .data = coded->data,
        .size = (uint64_t)coded->size,
        .time = has_time ? ((double)coded->pts - (double)demuxer->start) * unit.num / unit.den
                         : (double)NAN,
        .is_key = is_key,
        .is_damaged = demuxer->is_damaged || (coded->flags & AV_PKT_FLAG_CORRUPT),
        .is_hidden = coded->flags & AV_PKT_FLAG_DISCARD,
        .has_headers = is_key && common_name(demuxer->codec) &&
                       has_headers(demuxer->codec, coded->data, (size_t)coded->size)};
    demuxer->next = NULL;
    demuxer->is_damaged = demuxer->gave_config = false;
    demuxer->has_started = true;
}

bool demuxer_read(struct demuxer *demuxer, struct packet *packet, struct problem *problem)
{
    const AVCodecParameters *parameters = demuxer->stream->codecpar;

    *packet = (struct packet){.kind = PACKET_END, .drains_first = true};
    if (demuxer->owes_config) {
        demuxer->owes_config = false;
        return give_config(demuxer, parameters->extradata, (size_t)parameters->extradata_size,
                           packet, problem);
    }
    if (!demuxer->next && !read_next(demuxer, problem))
        return false;
    if (!demuxer->next)
        return true;
    if (parameters->codec_id != demuxer->codec)
        return fail(problem, "its codec changes to %s", av.avcodec_get_name(parameters->codec_id));

    const AVPacketSideData *config = find_side_data(
        demuxer->next->side_data, demuxer->next->side_data_elems, AV_PKT_DATA_NEW_EXTRADATA);
    /* A new configuration starts a new video, which only a keyframe can do. */
    if (config && config->size && !demuxer->gave_config &&
        (demuxer->next->flags & AV_PKT_FLAG_KEY)) {
        demuxer->gave_config = true;
        return give_config(demuxer, config->data, (size_t)config->size, packet, problem);
    }
    give_frame(demuxer, packet);
    return true;
}

void packet_clear(struct packet *packet)
{
    av.av_packet_free(&packet->coded);
}
