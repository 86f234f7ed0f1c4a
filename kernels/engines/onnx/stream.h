/* What a session does on the device besides ONNX Runtime's own work. On the CPU backend, each call
 * does its work at once. */
#ifndef KERNELS_ENGINES_ONNX_STREAM_H
#define KERNELS_ENGINES_ONNX_STREAM_H

#include "kernels/backend/backend.h"

#define BATCH_ROWS_ITEMS 64U

struct graph;

struct stream {
    const struct stream_calls *calls;
    struct backend *backend;
    int device;
    void *handle; /* a cudaStream_t */
    void *event;
    bool is_capturing;
    bool has_overslept; /* In the last wait, the work ended well before it was expected to. */
};

enum conversion {
    CONVERSION_NONE,
    CONVERSION_TO_HALF, /* from f32 */
    CONVERSION_TO_BOOL, /* Any byte but 0 becomes 1. */
};

/* One tensor of a batch, and where each of its rows is in an item. */
struct batch_rows {
    uint8_t *batch;
    uint8_t *items[BATCH_ROWS_ITEMS];
    uint64_t row_bytes; /* in the batch */
    uint64_t row_count;
    enum conversion conversion; /* when gathering */
};

/* A row has no item if its pointer is NULL, or if it lies past the pointers. */
SHARED_CODE uint8_t *batch_rows_item(const struct batch_rows *rows, uint64_t row)
{
    return row < BATCH_ROWS_ITEMS ? rows->items[row] : NULL;
}

struct stream_calls {
    /* A thread calls this before its other calls. The first call makes the stream. */
    enum status (*enter)(struct stream *stream, struct error *error);
    void (*close)(struct stream *stream);
    /* This is the backend's call, made safe during a capture. */
    enum status (*allocate)(struct stream *stream, uint64_t size, uint8_t **memory,
                            struct error *error);
    /* A row with no item is filled with zeros, or is not scattered. */
    enum status (*gather)(struct stream *stream, const struct batch_rows *rows,
                          struct error *error);
    enum status (*scatter)(struct stream *stream, const struct batch_rows *rows,
                           struct error *error);
    /* `soonest_ns` is when the work could be done, by the clock, or 0 if that is not known. */
    enum status (*wait)(struct stream *stream, uint64_t soonest_ns, struct error *error);

    /* The rest are NULL on the CPU. */
    bool (*begin_capture)(struct stream *stream);
    /* Returns NULL if the capture failed, or if the work needs the host. */
    struct graph *(*end_capture)(struct stream *stream);
    enum status (*launch)(struct stream *stream, struct graph *graph, struct error *error);
    void (*destroy)(struct graph *graph);
};

extern const struct stream_calls cpu_stream_calls;
extern const struct stream_calls cuda_stream_calls;

#endif
