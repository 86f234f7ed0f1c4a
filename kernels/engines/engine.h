/* An engine runs a step through a library that blocks, keeps state or allocates. It has lanes of
 * its own, and each of those is a thread that runs one batch at a time. Its library is loaded at
 * run time. Like a backend, it has no policy. */
#ifndef KERNELS_ENGINES_ENGINE_H
#define KERNELS_ENGINES_ENGINE_H

#include "kernels/backend/backend.h"
#include "proto/format.h"
#include "proto/image_header.h"

#include <stdatomic.h>

#define ENGINE_LANES_MAX 16U /* of one engine */
#define ENGINE_ITEMS_MAX 64U /* in one batch */

/* What decodes a picture. As a setting, each also allows those after it. */
enum decoder {
    DECODER_HARDWARE,
    DECODER_CUDA,
    DECODER_CPU,
    DECODERS
};

struct engine_settings {
    enum decoder jpeg_decoder;
    unsigned core_count; /* that the process may use */
    unsigned work_queues;
};

/* A picture to make a JPEG file of. Only the last engine of table.h is given these. */
struct engine_encoding {
    const struct shape *picture; /* NULL for an item that is decoded */
    uint8_t *pixels;             /* device memory, without padding */
    unsigned quality;
    uint8_t *file;
    uint64_t room;
    bool file_is_on_device;
    uint64_t file_bytes; /* The engine sets this. */
};

struct engine_item {
    struct engine_encoding encoding; /* If it has a picture, the next four members are unused. */
    /* The file is in the client's memory, so it can change at any time. An engine copies it before
     * a library parses it, and checks that the library finds the picture that the header gave. */
    const uint8_t *file;
    uint64_t file_bytes;
    struct image_header header;
    uint8_t *out; /* device memory for the upright picture, without padding; aligned to 256 bytes */
    /* Nobody wants the result any more. The engine fails the item with STATUS_CANCELLED as soon as
     * its library lets it. */
    _Atomic bool must_stop;

    /* The engine sets these. An item that fails with STATUS_UNSUPPORTED goes to the next engine. */
    struct error error;
    enum decoder decoder;
};

struct engine_batch {
    uint32_t count;
    /* The most device memory that the lane may hold, during the batch and after it. A batch with no
     * items and an allowance of 0 makes the lane give back all that it holds. */
    uint64_t allowed_bytes;
    uint64_t held_bytes; /* The engine sets this to what the lane holds after the batch. */
    /* Unless this is set, the engine makes sure that a damaged file shows nothing of an earlier
     * picture, which may be slower. */
    bool trusts_files;
    /* A batch with an allowance and no items starts the lane. The engine puts the result here. */
    struct error start_error;
    struct engine_item items[ENGINE_ITEMS_MAX];
};

/* The first member of an open engine. */
struct engine {
    unsigned lane_count;
    uint32_t batch_items;  /* the most that a batch should have */
    uint64_t batch_ns;     /* A batch stops growing at this cost. */
    uint64_t wanted_bytes; /* the device memory that a lane would like to be allowed */
    /* About how long a lane takes to start, or 0 if that time is negligible. A started lane holds
     * device memory, and must start again after it has given all of that memory back. */
    uint64_t start_ns;
};

struct engine_kind {
    const char *name;
    /* Whether the engine is worth trying for such a file. The scheduling thread asks for each job,
     * perhaps before the engine is open. */
    bool (*takes)(const struct backend *backend, const struct engine_settings *settings,
                  const struct image_header *header);
    /* It may block, and holds no device memory afterwards that the budget should count. */
    enum status (*open)(struct backend *backend, const struct engine_settings *settings,
                        struct engine **engine, struct error *error);
    /* About how long the file takes as one of a full batch. The scheduling thread calls this. */
    uint64_t (*estimate_ns)(const struct engine *engine, const struct image_header *header,
                            uint64_t file_bytes);
    /* Gives every item a status, and returns when the device has finished with them all. Only one
     * thread ever runs a lane, and lanes run at the same time. */
    void (*run)(struct engine *engine, unsigned lane, struct engine_batch *batch);
    /* No lane is running. */
    void (*close)(struct engine *engine);
};

extern const struct engine_kind nvjpeg_engine;
extern const struct engine_kind image_engine;

#endif
