/* Reads the packets of a container's first video stream. Without FFmpeg's headers the build has
 * no_ffmpeg.c in place of this module, and demuxer_open says what to install. */
#ifndef CLIENT_CLI_FORMATS_DEMUXER_H
#define CLIENT_CLI_FORMATS_DEMUXER_H

#include "client/cli/formats/source.h"

struct demuxer;
struct AVCodecParameters;
struct AVPacket;

/* What makes a picture upright. */
struct orientation {
    unsigned rotation; /* This is clockwise, in degrees. */
    bool is_mirrored;  /* Left and right are exchanged after the rotation. */
};

/* What the container says about the video. */
struct video_info {
    const char *codec; /* This is the name that the step decode has for it, or else FFmpeg's. */
    bool is_common;    /* The step decode has this codec. */
    uint32_t matrix;
    uint32_t range;
    struct orientation orientation;
    int rate[2]; /* This many frames come in that many seconds. */
    const struct AVCodecParameters *parameters;
};

enum packet_kind {
    PACKET_FRAME,
    PACKET_CONFIG, /* It has the codec's configuration, for the packets after it. */
    PACKET_END,    /* The video has ended. This has no data. */
};

struct packet {
    enum packet_kind kind;
    struct AVPacket *coded;
    const void *data;
    uint64_t size;
    double time; /* This is in seconds from the start, or NaN if the container gives none. */
    bool is_key;
    bool is_damaged;
    bool is_hidden;    /* Its frame is not wanted. */
    bool has_headers;  /* It has parameter sets, which later keyframes may lack. */
    bool drains_first; /* The decoder must be drained before it. */
    int64_t number;    /* The packet log sets this. */
};

/* The source must stay where it is. This reads as far as the first packet. Call demuxer_close
 * whether or not it succeeds. A problem from this module gives only the reason, without the input's
 * name. */
bool demuxer_open(struct demuxer **demuxer, struct source *source, struct video_info *info,
                  struct problem *problem);

/* This also accepts NULL. */
void demuxer_close(struct demuxer *demuxer);

/* Gives the next packet, which the caller must clear. It fails if the video is cut off. */
bool demuxer_read(struct demuxer *demuxer, struct packet *packet, struct problem *problem);

void packet_clear(struct packet *packet);

#endif
