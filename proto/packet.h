/* What a job of a video says about its packet, and what the daemon answers about its frame.
 * docs/protocol.md gives the same layouts in bytes. */
#ifndef PROTO_PACKET_H
#define PROTO_PACKET_H

#include "proto/bounds.h"
#include "proto/ring.h"

#define PACKET_BYTES_MAX (16 * MIB)
#define PACKET_CONFIG_BYTES_MAX (32 * KIB)

#define PACKET_CONFIG 1U  /* It is the codec's configuration, and starts a new video. */
#define PACKET_DAMAGED 2U /* Data was lost in it, or before it. */
#define PACKET_HIDDEN 4U  /* It is decoded, but gives no frame. */
#define PACKET_ABSENT 8U  /* The job has no packet, and only asks for a frame. */
#define PACKET_KNOWN_FLAGS 15U

/* The packet section of an extension block. The job's input is the packet's bytes, and an empty
 * input drains the decoder. */
struct ring_packet {
    int64_t time;
    uint64_t flags;
    struct ring_span frame; /* Here the daemon writes a ring_frame. */
};

#define FRAME_KEY 1U
#define FRAME_DAMAGED 2U
#define FRAME_SOFTWARE 4U
/* The frame needed only earlier jobs' packets, so another may be waiting. */
#define FRAME_LATE 8U
/* An output was too small, so the job did nothing, and the next job gets the same frame. */
#define FRAME_KEPT 16U

/* It is all zeros if the job got no frame. */
struct ring_frame {
    int64_t time;
    uint32_t flags;
    uint32_t format;
    uint32_t width;
    uint32_t height;
    uint64_t size;
    uint64_t result_bytes[PIPELINE_RESULTS_MAX]; /* the room that each output needs */
};

static_assert(sizeof(struct ring_packet) == 48 && sizeof(struct ring_frame) == 160,
              "the protocol fixes the layouts");

#endif
