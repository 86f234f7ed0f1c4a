#include "kernels/engines/video/headers.h"

#include "kernels/engines/video/decoder.h"

/* In the other codecs, each keyframe has all that it needs. So it is in H.264 and HEVC with an
 * MP4's configuration, which does not start with a 0 as a start code does. */
static bool may_have_headers(enum video_codec codec, const struct header_bytes *config)
{
    return (codec == CODEC_h264 || codec == CODEC_hevc || codec == CODEC_mpeg2 ||
            codec == CODEC_mpeg4) &&
           !(config->size && config->bytes[0]);
}

/* Returns whether the packet had parameter sets. One that the filter rejects has none. */
static bool extract(AVBSFContext *filter, AVPacket *packet, struct header_bytes *headers)
{
    bool has_found = false;

    if (libav.av_bsf_send_packet(filter, packet) == 0 &&
        libav.av_bsf_receive_packet(filter, packet) == 0) {
        for (const AVPacketSideData *side = packet->side_data;
             side && side < packet->side_data + packet->side_data_elems; side++) {
            if (side->type == AV_PKT_DATA_NEW_EXTRADATA &&
                (size_t)side->size <= sizeof headers->bytes) {
                memcpy(headers->bytes, side->data, (size_t)side->size);
                headers->size = (uint32_t)side->size;
                has_found = true;
            }
        }
    }
    libav.av_packet_unref(packet);
    return has_found;
}

/* Searches back from `end`. Returns false if memory runs out. */
static bool find_last(struct packet_log *log, enum video_codec codec, uint64_t end,
                      struct header_bytes *headers)
{
    const AVBitStreamFilter *kind = libav.av_bsf_get_by_name("extract_extradata");
    AVPacket *packet = libav.av_packet_alloc();
    AVBSFContext *filter = NULL;
    bool works = packet && kind && libav.av_bsf_alloc(kind, &filter) == 0;

    if (works) {
        filter->par_in->codec_id = video_codec_ids[codec];
        works = libav.av_bsf_init(filter) == 0;
    }
    for (uint64_t number = end; works && number-- > log_start(log)->first;) {
        const struct logged_packet *logged = log_packet(log, number);

        if (logged->packet.flags & PACKET_CONFIG)
            break;
        if (!logged->packet.size ||
            !(works = libav.av_new_packet(packet, (int)logged->packet.size) == 0))
            continue;
        log_read(log, logged, packet->data);
        if (extract(filter, packet, headers))
            break;
    }
    libav.av_bsf_free(&filter);
    libav.av_packet_free(&packet);
    return works;
}

enum status headers_trim_log(struct packet_log *log, enum video_codec codec, uint64_t first,
                             uint64_t search_end, struct error *error)
{
    if (first <= log_start(log)->first)
        return STATUS_OK;

    struct log_start *start = log_begin_trim(log, first);
    const bool works = !may_have_headers(codec, &start->config) ||
                       find_last(log, codec, search_end, &start->headers);

    log_end_trim(log);
    return works ? STATUS_OK
                 : failure(error, STATUS_SYSTEM,
                           "libavcodec cannot search the video for parameter sets");
}
