#include "daemon/worker/run/model_task.h"

#include "proto/util/list.h"

static enum status act(struct model_task *task, struct error *error)
{
    const struct model_engine *engine = task->engine;

    switch (task->action) {
    case MODEL_LOAD:
        if (!task->runtime && engine->open(task->backend, task->library, &task->runtime, error)) {
            task->runtime = NULL;
            return error_status(error);
        }
        return engine->load(task->runtime, task->bundle, task->bundle_bytes, &task->memory,
                            &task->signature, &task->placement, &task->session, error);
    case MODEL_RUN:
        return engine->run(task->session, &task->batch, &task->memory, error);
    case MODEL_TRIAL:
        return engine->trial(task->session, &task->batch.shapes, &task->outputs, &task->memory,
                             error);
    default:
        engine->unload(task->session);
        task->memory.held_bytes = 0;
        return STATUS_OK;
    }
}

void model_task_do(struct engine_thread *thread)
{
    struct model_task *task = container_of(thread, struct model_task, thread);

    task->error.status = act(task, &task->error);
}
