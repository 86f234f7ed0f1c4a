#include "tests/support/clip.h"

#include <libavformat/avformat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool add(struct clip *clip, const uint8_t *data, int size, int64_t time, uint32_t flags)
{
    struct cubatch_packet *packets = reallocarray(clip->packets, clip->count + 1, sizeof *packets);
    uint8_t *copy = packets ? calloc(1, (size_t)size + AV_INPUT_BUFFER_PADDING_SIZE) : NULL;

    clip->packets = packets ? packets : clip->packets;
    if (copy)
        packets[clip->count++] = (struct cubatch_packet){.data = memcpy(copy, data, (size_t)size),
                                                         .size = (uint64_t)size,
                                                         .time = time,
                                                         .flags = flags};
    return copy;
}

bool clip_read(struct clip *clip, const char *path)
{
    AVFormatContext *file = NULL;
    AVPacket *packet = av_packet_alloc();
    bool works =
        packet && avformat_open_input(&file, path, NULL, NULL) == 0 && file->nb_streams == 1;
    const AVCodecParameters *codec = works ? file->streams[0]->codecpar : NULL;

    *clip = (struct clip){0};
    if (codec && codec->extradata_size)
        works = add(clip, codec->extradata, codec->extradata_size, 0, CUBATCH_PACKET_CONFIG);
    for (; works && av_read_frame(file, packet) == 0; av_packet_unref(packet))
        works = add(clip, packet->data, packet->size,
                    packet->pts == AV_NOPTS_VALUE ? 0 : packet->pts, 0);
    avformat_close_input(&file);
    av_packet_free(&packet);
    if (!works)
        (void)fprintf(stderr, "%s cannot be read as one video\n", path);
    return works;
}

void clip_free(struct clip *clip)
{
    for (size_t i = 0; i < clip->count; i++)
        free((void *)clip->packets[i].data);
    free(clip->packets);
    *clip = (struct clip){0};
}
