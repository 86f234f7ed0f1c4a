#include "client/cli/formats/packet_log.h"

#include "proto/bounds.h"

#include <math.h>
#include <stdlib.h>

#define LOG_BYTES_MAX (32 * MIB)
#define LOG_PACKETS_MAX 4096U
/* This is more than a decoder holds back, together with the packets on their way to it. */
#define RECENT_PACKETS 64U

/* Drops the packets before `first`. It keeps the last configuration, and the last keyframe with
 * parameter sets, because a new decoder could not start without them. */
static void drop_before(struct packet_log *log, size_t first)
{
    size_t config = SIZE_MAX;
    size_t headers = SIZE_MAX;
    size_t kept = 0;

    for (size_t i = 0; i <= first; i++) {
        config = log->packets[i].kind == PACKET_CONFIG ? i : config;
        headers = log->packets[i].has_headers || config == i ? i : headers;
    }
    if (headers < first && headers != config)
        log->packets[headers].is_hidden = log->packets[first].drains_first = true;
    for (size_t i = 0; i < log->count; i++) {
        if (i >= first || i == config || i == headers) {
            log->packets[kept++] = log->packets[i];
            continue;
        }
        log->bytes -= log->packets[i].size;
        packet_clear(&log->packets[i]);
    }
    log->cursor -= log->count - kept;
    log->count = kept;
}

bool packet_log_add(struct packet_log *log, struct packet *packet, struct problem *problem)
{
    if ((log->bytes > LOG_BYTES_MAX || log->count >= LOG_PACKETS_MAX) &&
        log->cursor / 2 > RECENT_PACKETS) {
        drop_before(log, log->cursor - RECENT_PACKETS);
        log->is_incomplete = true;
    }
    if (log->count == log->capacity) {
        const size_t capacity = 2 * log->capacity + RECENT_PACKETS;
        struct packet *packets = reallocarray(log->packets, capacity, sizeof *packets);

        if (!packets) {
            packet_clear(packet);
            return fail(problem, "out of memory");
        }
        log->packets = packets;
        log->capacity = capacity;
    }
    packet->number = log->next_number++;
    log->bytes += packet->size;
    log->packets[log->count++] = *packet;
    return true;
}

static double time_of(struct packet_log *log, const struct packet *packet)
{
    if (isnan(packet->time))
        return log->next_time;
    /* If the first frames have no time, the stream's start is not known. The times go on from
     * theirs. */
    if (!log->has_offset && log->next_time > 0)
        log->offset = log->next_time - packet->time;
    log->has_offset = true;
    return packet->time + log->offset;
}

struct frame_note packet_log_take(struct packet_log *log, int64_t number)
{
    struct frame_note note = {.time = log->next_time};

    for (size_t i = log->cursor; i-- > 0;) {
        struct packet *packet = &log->packets[i];

        if (packet->number != number || packet->kind != PACKET_FRAME)
            continue;
        note.time = time_of(log, packet);
        note.is_key = packet->is_key;
        note.is_damaged = packet->is_damaged;
        packet->is_hidden = true;
        /* Every frame that is still to come is displayed after this one. */
        if (packet->is_key) {
            drop_before(log, i);
            log->is_incomplete = false;
        }
        break;
    }
    log->next_time = note.time + log->frame_seconds;
    return note;
}

void packet_log_clear(struct packet_log *log)
{
    for (size_t i = 0; i < log->count; i++)
        packet_clear(&log->packets[i]);
    free(log->packets);
    *log = (struct packet_log){0};
}
