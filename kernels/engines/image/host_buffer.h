/* Host memory that a lane of the image engine keeps from one item to the next. */
#ifndef KERNELS_ENGINES_IMAGE_HOST_BUFFER_H
#define KERNELS_ENGINES_IMAGE_HOST_BUFFER_H

#include <stdint.h>
#include <stdlib.h>

struct host_buffer {
    uint8_t *bytes;
    uint64_t size;
};

static inline void host_buffer_release(struct host_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct host_buffer){0};
}

/* The earlier contents may be lost. It returns NULL if memory runs out. */
static inline uint8_t *host_buffer_reserve(struct host_buffer *buffer, uint64_t size)
{
    if (size > buffer->size) {
        host_buffer_release(buffer);
        buffer->bytes = malloc(size);
        buffer->size = buffer->bytes ? size : 0;
    }
    return buffer->bytes;
}

#endif
