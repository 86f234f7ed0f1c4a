#include "proto/ring.h"

#include "proto/bounds.h"
#include "proto/util/shm.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define HEADER_BYTES 1024U

static uint64_t queue_bytes(uint32_t slots)
{
    return round_up(slots * sizeof(uint32_t), 128);
}

uint64_t ring_bytes(uint32_t slots)
{
    return HEADER_BYTES + 2 * queue_bytes(slots) +
           slots * (sizeof(struct ring_job) + sizeof(struct ring_result) + MESSAGE_BYTES);
}

enum status ring_create(uint32_t slots, int *fd, struct error *error)
{
    const uint32_t header[] = {RING_MAGIC, RING_VERSION, slots};
    enum status status = shm_create("cubatch-ring", ring_bytes(slots), fd, error);

    if (status == STATUS_OK && pwrite(*fd, header, sizeof header, 0) != (ssize_t)sizeof header) {
        status = failure_errno(error, "cannot write a ring's header");
        fd_close(fd);
    }
    return status;
}

enum status ring_map(struct ring *ring, int fd, uint32_t slots, struct error *error)
{
    void *memory = NULL;
    enum status status = shm_map(fd, ring_bytes(slots), &memory, error);

    if (status)
        return status;
    char *submitted = (char *)memory + HEADER_BYTES;
    char *completed = submitted + queue_bytes(slots);

    ring->header = memory;
    ring->slots = slots;
    ring->submitted = (struct ring_queue){&ring->header->submitted, (void *)submitted, slots - 1};
    ring->completed = (struct ring_queue){&ring->header->completed, (void *)completed, slots - 1};
    ring->jobs = (void *)(completed + queue_bytes(slots));
    ring->results = (void *)(ring->jobs + slots);
    ring->messages = (void *)(ring->results + slots);
    return STATUS_OK;
}

void ring_unmap(struct ring *ring)
{
    shm_unmap(ring->header, ring_bytes(ring->slots));
    ring->header = NULL;
}

void ring_read_message(const struct ring *ring, uint32_t slot, char message[MESSAGE_BYTES])
{
    memcpy(message, ring->messages[slot], MESSAGE_BYTES);
    message[MESSAGE_BYTES - 1] = '\0';
}

/* A full socket is not a failure, because the bytes that are in it will wake the other end. */
static bool still_connected(ssize_t transferred)
{
    return transferred > 0 ||
           (transferred < 0 && errno != EPIPE && errno != ECONNRESET && errno != ENOTCONN);
}

bool doorbell_ring(int fd)
{
    return still_connected(send(fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL));
}

bool doorbell_clear(int fd)
{
    char bytes[256];

    return still_connected(recv(fd, bytes, sizeof bytes, MSG_DONTWAIT));
}
