#include "kernels/engines/video/packet_log.h"

#include <string.h>
#include <sys/mman.h>

/* Memory goes back to the system in steps of this size. */
#define RELEASE_BYTES (256 * KIB)

static_assert(2 * PACKET_BYTES_MAX <= LOG_DATA_BYTES && LOG_DATA_BYTES % RELEASE_BYTES == 0,
              "room");

/* The offset of a packet, or of the next to come. */
static uint64_t offset_of(struct packet_log *log, uint64_t number)
{
    const struct logged_packet *last = log_packet(log, log->end - 1);

    return number < log->end ? log_packet(log, number)->offset : last->offset + last->packet.size;
}

uint64_t log_first_with_room(struct packet_log *log, uint32_t size)
{
    /* With this margin, no step that is released has new data in it. */
    const uint64_t end = offset_of(log, log->end) + size + RELEASE_BYTES;
    uint64_t first = log_start(log)->first;

    if (log->end - first < LOG_PACKETS - 1 && end - offset_of(log, first) <= LOG_DATA_BYTES)
        return first;
    /* A quarter goes at once, so that a video with no keyframes is seldom trimmed. */
    while (log->end - first > LOG_PACKETS - LOG_PACKETS / 4 ||
           end - offset_of(log, first) > LOG_DATA_BYTES / 4 * 3)
        first++;
    return first;
}

void log_append(struct packet_log *log, const struct packet *packet, const uint8_t *bytes)
{
    const uint64_t offset = offset_of(log, log->end);
    const uint64_t before_wrap = min_u64(packet->size, LOG_DATA_BYTES - offset % LOG_DATA_BYTES);
    struct logged_packet *logged = log_packet(log, log->end);

    if (packet->size) {
        memcpy(log->data + offset % LOG_DATA_BYTES, bytes, before_wrap);
        memcpy(log->data, bytes + before_wrap, packet->size - before_wrap);
    }
    logged->packet = *packet;
    logged->offset = offset;
    logged->damage_end = 0;
    logged->mark = 0;
    log->end++;
}

void log_read(const struct packet_log *log, const struct logged_packet *packet, uint8_t *bytes)
{
    const uint64_t at = packet->offset % LOG_DATA_BYTES;
    const uint64_t before_wrap = min_u64(packet->packet.size, LOG_DATA_BYTES - at);

    memcpy(bytes, log->data + at, before_wrap);
    memcpy(bytes + before_wrap, log->data, packet->packet.size - before_wrap);
}

static void copy_header(struct header_bytes *to, const struct header_bytes *from)
{
    to->size = from->size;
    memcpy(to->bytes, from->bytes, from->size);
}

struct log_start *log_begin_trim(struct packet_log *log, uint64_t first)
{
    const struct log_start *old = log_start(log);
    struct log_start *start = &log->starts[!log->current_start];

    start->first = first;
    copy_header(&start->config, &old->config);
    copy_header(&start->headers, &old->headers);
    for (uint64_t number = old->first; number < first; number++) {
        const struct logged_packet *logged = log_packet(log, number);

        if (logged->packet.flags & PACKET_CONFIG) {
            log_read(log, logged, start->config.bytes);
            start->config.size = logged->packet.size;
            start->headers.size = 0;
        }
    }
    return start;
}

void log_end_trim(struct packet_log *log)
{
    const uint64_t from = offset_of(log, log_start(log)->first) / RELEASE_BYTES;

    log->current_start = !log->current_start;
    /* If this fails, the log only keeps memory that it has been charged for. */
    for (uint64_t step = from; step < offset_of(log, log_start(log)->first) / RELEASE_BYTES; step++)
        (void)madvise(log->data + step * RELEASE_BYTES % LOG_DATA_BYTES, RELEASE_BYTES,
                      MADV_REMOVE);
}

void log_unmark_from(struct packet_log *log, uint64_t position)
{
    for (uint64_t number = log_start(log)->first; number < log->end; number++)
        if (log_packet(log, number)->mark > position)
            log_packet(log, number)->mark = 0;
}
