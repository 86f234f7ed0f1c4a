/* What a model lane's thread does: one call of the engine. */
#ifndef DAEMON_WORKER_RUN_MODEL_TASK_H
#define DAEMON_WORKER_RUN_MODEL_TASK_H

#include "daemon/worker/run/engine_thread.h"
#include "kernels/engines/model_engine.h"

enum model_action {
    MODEL_LOAD, /* It first opens the runtime, if that is NULL. */
    MODEL_RUN,
    MODEL_TRIAL, /* of the batch's shapes */
    MODEL_UNLOAD,
};

struct model_task {
    struct engine_thread thread;
    const struct model_engine *engine;
    struct backend *backend;
    const char *library;
    struct model_runtime *runtime;

    enum model_action action;
    const uint8_t *bundle;
    uint64_t bundle_bytes;
    struct model_session *session;
    struct model_memory memory;
    struct model_batch batch;

    struct error error;
    struct model_signature signature;
    struct model_placement placement;
    struct trial_outputs outputs;
};

/* The thread's `work`. */
void model_task_do(struct engine_thread *thread);

#endif
