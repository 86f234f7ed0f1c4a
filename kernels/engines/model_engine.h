/* The engine that runs models. A session is one model, loaded. Calls for different sessions may run
 * at the same time, and any thread may make each. Calls for one session never overlap, except
 * `interrupt`. Each call returns when the device has finished with it.
 *
 * These failures have a meaning for the scheduler:
 * - STATUS_NO_MEMORY: the allowance or the device ran out. The session still works.
 * - STATUS_CANCELLED: the call was interrupted. The session still works.
 * - STATUS_BAD_MODEL: the model does not load, or fails on these inputs.
 * - STATUS_DEVICE: a CUDA call failed, and the context may be lost. */
#ifndef KERNELS_ENGINES_MODEL_ENGINE_H
#define KERNELS_ENGINES_MODEL_ENGINE_H

#include "kernels/backend/backend.h"
#include "kernels/steps/model/trials.h"

#define MODEL_ITEMS_MAX 64U /* in one batch */

struct model_runtime;
struct model_session;

/* A session's device memory: its weights, and what it keeps for runs. On the CPU backend, that is
 * host memory. */
struct model_memory {
    uint64_t allowed_bytes; /* It is at least what the session holds. No call takes more. */
    uint64_t held_bytes;    /* Every call sets this, even if it fails. */
    bool is_at_limit; /* After STATUS_NO_MEMORY: the allowance was the cause, and not the device. */
};

/* The nodes that the GPU does not run. */
struct model_placement {
    uint32_t cpu_node_count;
    char cpu_nodes[512]; /* "OP_TYPE NAME" for as many as fit, each ending with a line break */
};

/* Each is packed, in device memory, and aligned to its element. */
struct model_item {
    const uint8_t *inputs[MODEL_INPUTS_MAX];
    uint8_t *outputs[MODEL_OUTPUTS_MAX]; /* NULL for one that this item does not want */
};

struct model_batch {
    /* With a batch axis, the engine joins the items along it, and may pad the batch. It pads to the
     * model's own size if the axis is fixed. Without one, there is one item. An input may be f32
     * where the model takes f16, and the engine then converts it. No input is empty. */
    struct trial_inputs shapes;
    uint32_t wanted; /* a bit for each output that any item wants */
    /* Those outputs, for one item. If the model makes any other shape, the run fails with
     * STATUS_BAD_SHAPE, and writes nothing. */
    struct model_array outputs[MODEL_OUTPUTS_MAX];
    uint32_t count;
    struct model_item items[MODEL_ITEMS_MAX];
};

struct model_engine {
    /* `library` is a path, or empty for the system's. STATUS_UNSUPPORTED says what to install. */
    enum status (*open)(struct backend *backend, const char *library,
                        struct model_runtime **runtime, struct error *error);
    /* No session is left. */
    void (*close)(struct model_runtime *runtime);
    /* `bundle` is as proto/model_bundle.h describes, and outlives the session. After a failure no
     * memory is held. */
    enum status (*load)(struct model_runtime *runtime, const uint8_t *bundle, uint64_t size,
                        struct model_memory *memory, struct model_signature *signature,
                        struct model_placement *placement, struct model_session **session,
                        struct error *error);
    /* Gives back all of the session's memory. */
    void (*unload)(struct model_session *session);
    /* A batch succeeds or fails as a whole. After STATUS_NO_MEMORY, the session gives back what it
     * can of the memory that the attempt took. */
    enum status (*run)(struct model_session *session, const struct model_batch *batch,
                       struct model_memory *memory, struct error *error);
    enum status (*trial)(struct model_session *session, const struct trial_inputs *inputs,
                         struct trial_outputs *outputs, struct model_memory *memory,
                         struct error *error);
    /* Asks the running `run` or `trial` to stop soon. It never blocks. If that call is just ending,
     * this has no effect on the next. */
    void (*interrupt)(struct model_session *session);
};

extern const struct model_engine onnx_engine;

#endif
