/* One model in ONNX Runtime, with all of its device memory in an arena of its own. */
#ifndef KERNELS_ENGINES_ONNX_SESSION_H
#define KERNELS_ENGINES_ONNX_SESSION_H

#include "kernels/engines/onnx/arena.h"
#include "kernels/engines/onnx/inspect.h"
#include "kernels/engines/onnx/shapes.h"
#include "proto/model_bundle.h"

#include <stdatomic.h>

struct model_session {
    struct model_runtime *runtime;
    struct bundle bundle;
    struct stream stream;
    struct arena arena;
    struct ort_allocator allocator; /* for the arena */
    OrtMemoryInfo *memory_info;
    OrtRunOptions *run_options;
    pthread_t caller; /* the thread of the present call */
    _Atomic bool is_interrupted;

    OrtSession *model; /* NULL after session_stop */
    bool prefers_nhwc;
    struct inspection inspection;
    /* On the CPU, this estimates the weights that ONNX Runtime keeps outside the arena. */
    uint64_t uncounted_bytes;

    struct shapes shapes;
    unsigned graph_setbacks;       /* captures that failed, or graphs that were spoilt, in a row */
    bool has_settled_layout;       /* A pass has worked, or has failed in both layouts. */
    struct trial_inputs last_item; /* of the last pass that worked without a graph */
    uint64_t failed_rows;          /* the fewest for which a convolution has failed since, or 0 */
};

enum status session_load(struct model_runtime *runtime, const uint8_t *bundle, uint64_t size,
                         struct model_memory *memory, struct model_signature *signature,
                         struct model_placement *placement, struct model_session **session,
                         struct error *error);
void session_unload(struct model_session *session);
void session_interrupt(struct model_session *session);

/* Every call on a session is between these two. The second takes the call's status, and returns the
 * one that the caller should get. */
enum status session_enter(struct model_session *session, const struct model_memory *memory,
                          struct error *error);
enum status session_leave(struct model_session *session, enum status status,
                          struct model_memory *memory, struct error *error);

/* These make ONNX Runtime's own session from the bundle, and destroy it with its memory. */
enum status session_start(struct model_session *session, struct error *error);
void session_stop(struct model_session *session);

/* Gives back the memory that runs have used, and so destroys the graphs. */
void session_trim(struct model_session *session);

#endif
