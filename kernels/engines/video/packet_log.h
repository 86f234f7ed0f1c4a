/* A video's packets since its last keyframe. The log is in a memfd that the supervisor holds, so a
 * new worker can decode them again, and so reach the state that the last one had. A worker may be
 * killed between any two stores, and the log is whole after each.
 *
 * Packets are numbered from 0 as they come. Only the lane that has the video may use its log,
 * except for `mark`, and to note a crash. */
#ifndef KERNELS_ENGINES_VIDEO_PACKET_LOG_H
#define KERNELS_ENGINES_VIDEO_PACKET_LOG_H

#include "proto/packet.h"

#define LOG_PACKETS 8192U
#define LOG_DATA_BYTES (32 * MIB)

/* The mark of a packet whose frame has been decoded, but not given to a job. */
#define MARK_DECODED UINT64_MAX

struct packet {
    int64_t time;
    uint64_t position; /* of its job in the ring */
    uint32_t size;
    uint8_t flags;
    uint8_t matrix; /* These two apply if the coded data has none. */
    uint8_t range;
};

struct logged_packet {
    struct packet packet;
    uint64_t offset;       /* This counts all the bytes of earlier packets. */
    uint64_t damage_end;   /* the number of the last damaged packet up to this one, plus 1; or 0 */
    _Atomic uint64_t mark; /* the position of the job that got its frame, plus 1; or 0 */
};

struct header_bytes {
    uint32_t size;
    uint8_t bytes[PACKET_CONFIG_BYTES_MAX];
};

/* Where the log starts, and what a decoder must know of the packets before that. */
struct log_start {
    uint64_t first;
    struct header_bytes config;  /* the last PACKET_CONFIG */
    struct header_bytes headers; /* the last parameter sets in the coded data itself */
};

/* All zeros is an empty log. Only the pages that are in use take memory. */
struct packet_log {
    _Atomic uint64_t end;
    _Atomic uint32_t current_start;
    _Atomic bool has_crashed;     /* The decoder ended the worker, at the packet before `fed`. */
    _Atomic uint32_t crash_count; /* since the last frame */
    _Atomic uint32_t attempts;    /* Workers in a row have ended while they decoded this video. */
    _Atomic uint64_t fed;         /* The decoder has been given the packets before this one. */
    int reorder_depth;            /* as the decoder has found it */
    struct log_start starts[2];
    struct logged_packet packets[LOG_PACKETS];
    alignas(4 * KIB) uint8_t data[LOG_DATA_BYTES];
};

static inline struct logged_packet *log_packet(struct packet_log *log, uint64_t number)
{
    return &log->packets[number % LOG_PACKETS];
}

static inline const struct log_start *log_start(const struct packet_log *log)
{
    return &log->starts[log->current_start];
}

/* The position after that of the last job whose packet has been logged. */
static inline uint64_t log_next_position(struct packet_log *log)
{
    return log->end ? log_packet(log, log->end - 1)->packet.position + 1 : 0;
}

/* The first packet that can stay if one of that size is to be added. */
uint64_t log_first_with_room(struct packet_log *log, uint32_t size);

/* The log has room. */
void log_append(struct packet_log *log, const struct packet *packet, const uint8_t *bytes);

void log_read(const struct packet_log *log, const struct logged_packet *packet, uint8_t *bytes);

/* These two drop the packets before `first`. The first returns the new start, with its `config`
 * filled in, and `headers` as they were. The caller may change it before the second. */
struct log_start *log_begin_trim(struct packet_log *log, uint64_t first);
void log_end_trim(struct packet_log *log);

/* Forgets that any frame went to the job at that position, or to a later one. */
void log_unmark_from(struct packet_log *log, uint64_t position);

#endif
