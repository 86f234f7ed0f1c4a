#include "client/cli/formats/container.h"

#include "client/cli/stop.h"
#include "client/cli/url.h"
#include "proto/util/clock.h"

#include <inttypes.h>
#include <string.h>

#define FILE_BUFFER_BYTES (32 << 10)
/* Some demuxers go back in their input. In a pipe they can do so only inside this buffer. */
#define PIPE_BUFFER_BYTES (1 << 20)
#define GOODBYE_MS 300U
#define NO_PROTOCOL "none"

static const struct scheme {
    const char *name;
    const char *protocols; /* These are all that FFmpeg may use for it. */
    const char *demuxer;   /* If this is NULL, the data decides. */
} schemes[] = {
    {"rtsp", "rtp,udp,tcp,tls", "rtsp"},
    {"rtsps", "rtp,udp,tcp,tls", "rtsp"},
    {"rtp", "rtp,udp", "rtp"},
    {"rtmp", "rtmp,tcp", NULL},
    {"rtmps", "rtmps,tls,tcp", NULL},
    {"http", "http,https,tls,tcp", NULL},
    {"https", "https,tls,tcp", NULL},
    {"srt", "srt", NULL},
    {"tcp", "tcp", NULL},
    {"udp", "udp", NULL},
};

/* These formats are lists of other inputs, or scripts. They would fail without this list too, but
 * with no clear reason. */
static bool names_other_inputs(const char *format)
{
    static const char *const names[] = {"avisynth", "concat", "dash", "hls",        "imf",
                                        "sdp",      "vobsub", "rtp",  "vapoursynth"};

    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (strcmp(format, names[i]) == 0)
            return true;
    return false;
}

static int read_source(void *context, uint8_t *data, int size)
{
    struct container *container = context;
    size_t count = 0;

    container->has_failed =
        container->has_failed ||
        !source_read_some(container->source, data, (size_t)size, &count, &container->failure);
    return container->has_failed ? AVERROR_EXIT : count ? (int)count : AVERROR_EOF;
}

static int64_t seek_source(void *context, int64_t offset, int whence)
{
    struct source *source = ((struct container *)context)->source;
    const int64_t size = (int64_t)source->size - source->origin;

    whence &= ~AVSEEK_FORCE;
    if (whence == AVSEEK_SIZE)
        return size;
    if (whence == SEEK_END && __builtin_add_overflow(offset, size, &offset))
        return AVERROR(EINVAL);
    return whence != SEEK_CUR && offset >= 0 && source_seek(source, (uint64_t)offset)
               ? offset
               : AVERROR(EINVAL);
}

static int must_interrupt(void *context)
{
    const struct container *container = context;

    return container->source->url && (clock_now_ns() >= container->deadline_ns ||
                                      (stop_is_requested() && !container->is_closing));
}

bool container_is_interrupted(struct container *container)
{
    return container->has_failed || must_interrupt(container);
}

static int refuse_to_open(AVFormatContext *format, AVIOContext **io, const char *url, int flags,
                          AVDictionary **options)
{
    (void)format, (void)io, (void)url, (void)flags, (void)options;
    return AVERROR(EPERM);
}

void container_extend_deadline(struct container *container)
{
    container->deadline_ns = clock_now_ns() + container->source->timeout_ms * NS_PER_MS;
}

bool container_fail(struct container *container, int code, struct problem *problem)
{
    const struct source *source = container->source;

    if (container->has_failed)
        return fail(problem, "%s", container->failure.text);
    if (source->url && stop_is_requested())
        return fail(problem, "it is abandoned");
    if (source->url && clock_now_ns() >= container->deadline_ns)
        return fail(problem, "it has sent no video for %" PRIu32 " ms (--timeout-ms)",
                    source->timeout_ms);
    /* FFmpeg's messages may quote any part of a URL, and so its password. */
    container->log.has_error &= !source->url;
    return fail(problem, "%s", ffmpeg_explain(&container->log, code));
}

static const struct scheme *find_scheme(const char *url)
{
    const size_t length = url_scheme_length(url);

    for (size_t i = 0; i < sizeof schemes / sizeof schemes[0]; i++)
        if (strlen(schemes[i].name) == length && strncmp(url, schemes[i].name, length) == 0)
            return &schemes[i];
    return NULL;
}

static int open_io(struct container *container, const struct scheme *scheme)
{
    const AVIOInterruptCB interrupt = {must_interrupt, container};
    AVDictionary *options = NULL;

    if (scheme) {
        int code = av.av_dict_set(&options, "protocol_whitelist", scheme->protocols, 0);

        if (code >= 0)
            code = av.avio_open2(&container->io, container->source->url, AVIO_FLAG_READ, &interrupt,
                                 &options);
        av.av_dict_free(&options);
        return code;
    }

    const int size = container->source->is_file ? FILE_BUFFER_BYTES : PIPE_BUFFER_BYTES;
    uint8_t *buffer = av.av_malloc((size_t)size);
    if (buffer)
        container->io = av.avio_alloc_context(buffer, size, 0, container, read_source, NULL,
                                              container->source->is_file ? seek_source : NULL);
    if (container->io)
        return 0;
    av.av_free(buffer);
    return AVERROR(ENOMEM);
}

#if LIBAVFORMAT_VERSION_MAJOR < 59
typedef AVInputFormat input_format;
#else
typedef const AVInputFormat input_format;
#endif

static int choose_demuxer(struct container *container, const struct scheme *scheme,
                          input_format **demuxer)
{
    if (scheme && scheme->demuxer) {
        *demuxer = av.av_find_input_format(scheme->demuxer);
        return *demuxer ? 0 : AVERROR_DEMUXER_NOT_FOUND;
    }

    int code = open_io(container, scheme);
    if (code >= 0)
        code = av.av_probe_input_buffer2(container->io, demuxer, "", NULL, 0, 0);
    /* The demuxer for JPEG images would take a whole stream of them as one packet. */
    if (code >= 0 && strcmp((*demuxer)->name, "jpeg_pipe") == 0 && av.av_find_input_format("mjpeg"))
        *demuxer = av.av_find_input_format("mjpeg");
    return code;
}

static int read_header(struct container *container, const struct scheme *scheme,
                       input_format *demuxer)
{
    const bool connects = !container->io;
    AVDictionary *options = NULL;
    int code = AVERROR(ENOMEM);

    /* Over UDP, a camera's packets are lost whenever this process falls behind. */
    if (av.av_dict_set(&options, "protocol_whitelist",
                       scheme && connects ? scheme->protocols : NO_PROTOCOL, 0) >= 0 &&
        av.av_dict_set(&options, "rtsp_flags", "prefer_tcp", 0) >= 0 &&
        av.av_dict_set(&options, "allowed_media_types", "video", 0) >= 0)
        container->format = av.avformat_alloc_context();
    if (container->format) {
        container->format->pb = container->io;
        container->format->io_open = refuse_to_open;
        container->format->interrupt_callback = (AVIOInterruptCB){must_interrupt, container};
        code = av.avformat_open_input(&container->format, connects ? container->source->url : "",
                                      demuxer, &options);
    }
    av.av_dict_free(&options);
    return code;
}

bool container_open(struct container *container, struct source *source, struct problem *problem)
{
    const struct scheme *scheme = source->url ? find_scheme(source->url) : NULL;
    input_format *demuxer = NULL;

    *container = (struct container){.source = source};
    if (source->url && !scheme) {
        source->is_hopeless = true;
        return fail(problem, "there is no such file, and a URL must start with rtsp, rtsps, rtp, "
                             "rtmp, rtmps, http, https, srt, tcp or udp");
    }
    container_extend_deadline(container);

    int code = choose_demuxer(container, scheme, &demuxer);
    if (code >= 0 && container->io && names_other_inputs(demuxer->name)) {
        source->is_hopeless = true;
        return fail(problem,
                    "it has the format %s, which names other files or addresses, and those are "
                    "never opened: give them as inputs",
                    demuxer->name);
    }
    ffmpeg_capture(&container->log);
    if (code >= 0)
        code = read_header(container, scheme, demuxer);
    ffmpeg_capture(NULL);
    if (code < 0 || container->has_failed)
        return container_fail(container, code, problem);
    container->log = (struct ffmpeg_log){.object = container->format};
    return true;
}

void container_close(struct container *container)
{
    /* A camera has few sessions, so it is told that this one has ended. */
    container->is_closing = true;
    container->deadline_ns = clock_now_ns() + GOODBYE_MS * NS_PER_MS;
    av.avformat_close_input(&container->format);
    if (container->source->url) {
        /* Nothing was written, so nothing can be lost. */
        (void)av.avio_closep(&container->io);
    } else if (container->io) {
        av.av_free(container->io->buffer);
        av.avio_context_free(&container->io);
    }
}
