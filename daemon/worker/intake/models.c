#include "daemon/worker/intake/models.h"

#include "daemon/log.h"
#include "daemon/worker/intake/notify.h"

struct kept_model {
    struct list link;
    struct model *model;
    struct model_request request;
};

static struct kept_model *find(const struct intake *intake, uint64_t id)
{
    list_for_each (node, &intake->kept_models)
        if (container_of(node, struct kept_model, link)->model->id == id)
            return container_of(node, struct kept_model, link);
    return NULL;
}

enum status models_find(const struct intake *intake, uint64_t id, struct model **found,
                        struct error *error)
{
    const struct kept_model *kept = find(intake, id);

    if (!kept)
        return failure(error, STATUS_NO_MEMORY, "the worker had no room to map the model");
    *found = kept->model;
    return STATUS_OK;
}

static enum status keep(struct intake *intake, const struct message *message,
                        const struct wire_fds *fds, struct error *error)
{
    if (fds->count != 2)
        return failure(error, STATUS_LIMIT, "it has run out of descriptors");

    struct kept_model *kept = calloc(1, sizeof *kept);
    if (kept ? model_get(&intake->scheduler->models, message->handle, fds->fds[0],
                         message->model_size, fds->fds[1], &kept->model, error)
             : failure_memory(error)) {
        free(kept);
        return error_status(error);
    }
    list_init(&kept->request.link);
    list_init(&kept->link);
    list_append(&intake->kept_models, &kept->link);
    return STATUS_OK;
}

static void drop(struct intake *intake, struct kept_model *kept)
{
    list_remove(&kept->request.link);
    list_remove(&kept->link);
    model_release(&intake->scheduler->models, kept->model);
    free(kept);
}

static void answer(uint64_t id, const struct error *error)
{
    notify_send(&(struct message){.type = MESSAGE_MODEL_ANSWER, .handle = id}, error);
}

static void on_done(struct model_request *request, const struct error *error)
{
    answer(container_of(request, struct kept_model, request)->model->id, error);
}

static void ask(struct intake *intake, const struct message *message)
{
    struct kept_model *kept = find(intake, message->handle);
    struct model *model = NULL;
    struct error error;

    if (models_find(intake, message->handle, &model, &error)) {
        answer(message->handle, &error);
        return;
    }
    assert(list_is_empty(&kept->request.link));
    kept->request = (struct model_request){.is_trial = message->question.is_trial,
                                           .inputs = message->question.inputs,
                                           .done = on_done};
    model_request(&intake->scheduler->models, model, &kept->request);
}

bool models_obey(struct intake *intake, const struct message *message, const struct wire_fds *fds)
{
    struct kept_model *kept = NULL;
    struct error error;

    switch (message->type) {
    case MESSAGE_KEEP_MODEL:
        /* Whatever then names the model fails, so this needs no reply. */
        if (!find(intake, message->handle) && keep(intake, message, fds, &error))
            log_line("the worker cannot take a model: %s", error.message);
        return true;
    case MESSAGE_DROP_MODEL:
        if ((kept = find(intake, message->handle)))
            drop(intake, kept);
        return true;
    case MESSAGE_ASK_MODEL:
        ask(intake, message);
        return true;
    default:
        return false;
    }
}

void models_drop_all(struct intake *intake)
{
    list_for_each (node, &intake->kept_models)
        drop(intake, container_of(node, struct kept_model, link));
}
