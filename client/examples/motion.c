/* Prints where something moves in a video. libavformat cuts the file into packets, and the daemon
 * decodes them, so no frame comes back to this process.
 *
 *     cc motion.c -lcubatch -lavformat -lavcodec -lavutil && ./a.out camera.mp4
 *
 * To stay short, it ignores the container's rotation and colours. */
#include <cubatch.h>
#include <libavformat/avformat.h>
#include <stdio.h>
#include <stdlib.h>

#define MOTION                                                                                     \
    "convert=gray,resize=480x270:area,blur=5,background=0.05,threshold=25,dilate=3,boxes:min=20"

static void print_frame(const struct cubatch_frame *frame, const AVStream *stream)
{
    const void *record = frame->status ? NULL : frame->results[0];
    struct cubatch_number x;
    struct cubatch_number y;
    struct cubatch_number width;
    struct cubatch_number height;

    if (!record) {
        (void)fprintf(stderr, "motion: %s\n", frame->message);
        return;
    }
    if (frame->time != AV_NOPTS_VALUE)
        printf("%.2f", (double)frame->time * av_q2d(stream->time_base));
    printf("%s:", frame->flags & CUBATCH_DAMAGED_FRAME ? " (damaged)" : "");
    /* Reading fails after the last row. */
    for (uint32_t row = 0; !cubatch_record_read("boxes", record, "boxes.x", row, &x) &&
                           !cubatch_record_read("boxes", record, "boxes.y", row, &y) &&
                           !cubatch_record_read("boxes", record, "boxes.width", row, &width) &&
                           !cubatch_record_read("boxes", record, "boxes.height", row, &height);
         row++)
        printf(" %.0fx%.0f+%.0f+%.0f", width.value, height.value, x.value, y.value);
    printf("\n");
}

/* Sends the packet, and prints the frames that are ready. A NULL packet ends the video, and then
 * this waits for every frame. */
static int feed(cubatch_video *video, const struct cubatch_packet *packet, const AVStream *stream)
{
    const struct cubatch_frame *frame = NULL;
    int status = CUBATCH_OK;

    while ((status = cubatch_video_send(video, packet)) == CUBATCH_FULL) {
        if ((status = cubatch_video_receive(video, &frame, -1)))
            return status;
        if (frame)
            print_frame(frame, stream);
    }
    while (!status && !(status = cubatch_video_receive(video, &frame, packet ? 0 : -1)) && frame)
        print_frame(frame, stream);
    return status;
}

/* Returns what went wrong, or NULL. */
static const char *watch(cubatch_video *video, AVFormatContext *file, const AVStream *stream)
{
    const struct cubatch_packet configuration = {.data = stream->codecpar->extradata,
                                                 .size = (uint64_t)stream->codecpar->extradata_size,
                                                 .flags = CUBATCH_PACKET_CONFIG};
    AVPacket *coded = av_packet_alloc();
    int status = configuration.size ? feed(video, &configuration, stream) : CUBATCH_OK;
    int code = 0;

    while (coded && !status && (code = av_read_frame(file, coded)) >= 0) {
        const struct cubatch_packet packet = {
            .data = coded->data,
            .size = (uint64_t)coded->size,
            .time = coded->pts,
            .flags = (coded->flags & AV_PKT_FLAG_CORRUPT ? CUBATCH_PACKET_DAMAGED : 0U) |
                     (coded->flags & AV_PKT_FLAG_DISCARD ? CUBATCH_PACKET_HIDDEN : 0U)};

        if (coded->stream_index == stream->index && coded->size)
            status = feed(video, &packet, stream);
        av_packet_unref(coded);
    }
    av_packet_free(&coded);
    if (status || feed(video, NULL, stream))
        return cubatch_last_error();
    return code == AVERROR_EOF ? NULL : "the file cannot be read to its end";
}

static const AVStream *open_video(const char *path, AVFormatContext **file)
{
    if (avformat_open_input(file, path, NULL, NULL) < 0 ||
        avformat_find_stream_info(*file, NULL) < 0)
        return NULL;

    const int index = av_find_best_stream(*file, AVMEDIA_TYPE_VIDEO, -1, -1, NULL, 0);
    return index < 0 ? NULL : (*file)->streams[index];
}

int main(int argc, char **argv)
{
    AVFormatContext *file = NULL;
    const AVStream *stream = argc == 2 ? open_video(argv[1], &file) : NULL;
    const char *problem = argc == 2 ? "cannot open that as a video" : "usage: motion VIDEO";
    cubatch *gpu = NULL;
    cubatch_pipeline *pipeline = NULL;
    cubatch_video *video = NULL;
    char text[256];

    if (stream) {
        const enum AVCodecID codec = stream->codecpar->codec_id;

        (void)snprintf(text, sizeof text, "decode=%s," MOTION,
                       codec == AV_CODEC_ID_MPEG2VIDEO ? "mpeg2" : avcodec_get_name(codec));
        if (cubatch_connect(NULL, &gpu) || cubatch_pipeline_open(gpu, text, &pipeline) ||
            cubatch_video_open(pipeline, &video))
            problem = cubatch_last_error();
        else
            problem = watch(video, file, stream);
    }
    if (problem)
        (void)fprintf(stderr, "motion: %s\n", problem);
    cubatch_video_close(video);
    cubatch_close(gpu);
    avformat_close_input(&file);
    return problem ? EXIT_FAILURE : EXIT_SUCCESS;
}
