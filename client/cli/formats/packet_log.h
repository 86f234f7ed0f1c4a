/* The packets of a video since its last keyframe. A decoder is given each packet's number as its
 * time, so a frame leads back to its packet. Another decoder can start again from the log. */
#ifndef CLIENT_CLI_FORMATS_PACKET_LOG_H
#define CLIENT_CLI_FORMATS_PACKET_LOG_H

#include "client/cli/formats/demuxer.h"

/* Start with zeros, apart from `frame_seconds`. */
struct packet_log {
    struct packet *packets;
    size_t count;
    size_t capacity;
    size_t cursor; /* The decoder has been given the packets before this one. */
    int64_t next_number;
    uint64_t bytes;
    bool is_incomplete; /* A keyframe is overdue, so the oldest packets have been dropped. */
    double frame_seconds;
    double next_time; /* This is for a frame whose packet has no time. */
    bool has_offset;
    double offset; /* This is added to the packets' times. */
};

/* What a frame's packet says about it. */
struct frame_note {
    double time;
    bool is_key;
    bool is_damaged;
};

/* Takes over the packet, even if it fails. */
bool packet_log_add(struct packet_log *log, struct packet *packet, struct problem *problem);

/* Call this for each frame, in the order of display. It hides the frame's packet from any later
 * decoder, and drops the packets that no decoder will need. */
struct frame_note packet_log_take(struct packet_log *log, int64_t number);

void packet_log_clear(struct packet_log *log);

#endif
