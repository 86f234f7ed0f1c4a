#include "daemon/supervisor/session/model_holds.h"

#include "proto/util/clock.h"

#include <stdio.h>
#include <stdlib.h>

static uint64_t bytes_charged(const struct cached_model *model, bool is_from_folder)
{
    return is_from_folder ? 0 : model->file->size;
}

static enum status create_hold(struct cached_model *model, struct user *user, bool is_from_folder,
                               struct model_hold **hold, struct error *error)
{
    if (user_charge(user, QUOTA_MAPPED, bytes_charged(model, is_from_folder), error))
        return error_status(error);
    *hold = malloc(sizeof **hold);
    if (*hold ? user_charge_descriptors(user, MODEL_DESCRIPTORS, error) : failure_memory(error)) {
        user_refund(user, QUOTA_MAPPED, bytes_charged(model, is_from_folder));
        free(*hold);
        *hold = NULL;
        return error_status(error);
    }
    **hold = (struct model_hold){
        .model = model, .user = user, .use = {.uid = user->uid, .is_from_folder = is_from_folder}};
    list_init(&(*hold)->link);
    list_append(&model->holds, &(*hold)->link);
    user->references++;
    model_cache_get(model);
    return STATUS_OK;
}

enum status model_hold_get(struct cached_model *model, struct user *user, const char *name,
                           bool is_from_folder, struct model_hold **hold, struct error *error)
{
    *hold = NULL;
    list_for_each (node, &model->holds) {
        struct model_hold *other = container_of(node, struct model_hold, link);

        if (other->user == user && other->use.is_from_folder == is_from_folder)
            *hold = other;
    }
    if (!*hold && create_hold(model, user, is_from_folder, hold, error))
        return error_status(error);
    (*hold)->references++;
    (void)snprintf((*hold)->use.name, sizeof(*hold)->use.name, "%s", name);
    return STATUS_OK;
}

void model_hold_put(struct model_hold **hold)
{
    struct model_hold *last = *hold && --(*hold)->references == 0 ? *hold : NULL;

    *hold = NULL;
    if (!last)
        return;
    user_refund(last->user, QUOTA_MAPPED, bytes_charged(last->model, last->use.is_from_folder));
    user_refund_descriptors(last->user, MODEL_DESCRIPTORS);
    user_put(last->user);
    list_remove(&last->link);
    last->model->last_use = last->use;
    last->model->idle_since_ns = clock_now_ns();
    model_cache_put(last->model);
    free(last);
}

struct model_holds model_holds_copy(const struct model_holds *holds)
{
    for (unsigned i = 0; i < PIPELINE_MODELS_MAX; i++)
        if (holds->of[i])
            holds->of[i]->references++;
    return *holds;
}

void model_holds_clear(struct model_holds *holds)
{
    for (unsigned i = 0; i < PIPELINE_MODELS_MAX; i++)
        model_hold_put(&holds->of[i]);
}
