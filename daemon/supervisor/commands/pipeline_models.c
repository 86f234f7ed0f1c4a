#include "daemon/supervisor/commands/pipeline_models.h"

#include "daemon/supervisor/commands/load_model.h"
#include "daemon/supervisor/session/model_messages.h"
#include "kernels/pipeline/spelling.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Each step needs one trial at most, unless other clients' trials push its answer out. */
#define TRIALS_MAX (2 * PIPELINE_STEPS_MAX)

/* The names that a caller could have meant. */
struct known_names {
    const char *typed;
    char nearest[MODEL_NAME_MAX + 1];
    char list[80];
    bool has_more;
};

static void add_known(struct known_names *known, const char *name)
{
    const size_t used = strlen(known->list);
    char suggestion[SUGGESTION_BYTES];

    spelling_suggest(known->typed, strlen(known->typed), name, suggestion);
    if ((*suggestion && !*known->nearest) || strcasecmp(known->typed, name) == 0)
        (void)snprintf(known->nearest, sizeof known->nearest, "%s", name);
    if (used + strlen(name) + sizeof ", " > sizeof known->list)
        known->has_more = true;
    else
        (void)snprintf(known->list + used, sizeof known->list - used, "%s%s", used ? ", " : "",
                       name);
}

static enum status fail_as_unknown(const struct caller *caller, const char *name,
                                   struct error *error)
{
    const struct handle_table *table = &caller->models.loaded;
    struct known_names known = {.typed = name};
    struct folder_model *models = NULL;
    size_t count = 0;
    char hint[MESSAGE_BYTES];

    for (uint32_t i = 0; i < table->capacity; i++) {
        const struct loaded_model *loaded = table->entries[i].object;

        if (loaded && loaded == load_model_find(caller, loaded->name))
            add_known(&known, loaded->name);
    }

    const enum status unread =
        model_folder_list(caller->context->model_folder, &models, &count, error);
    for (size_t i = 0; i < count; i++)
        add_known(&known, models[i].name);
    free(models);
    if (unread)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the connection has loaded no model \"%.40s\", and the daemon %s", name,
                       error->message);
    if (*known.nearest)
        (void)snprintf(hint, sizeof hint, " (did you mean %.64s?)", known.nearest);
    else
        (void)snprintf(hint, sizeof hint, ", only %s%s", known.list,
                       known.has_more ? " and others" : "");
    return failure(error, STATUS_BAD_PIPELINE,
                   "there is no model \"%.40s\" here%s: load it on the connection (--model, "
                   "load_model), or put it in the daemon's --models folder",
                   name, *known.nearest || *known.list ? hint : "");
}

static void on_waited(struct model_waiter *waiter, struct cached_model *model,
                      const struct error *error)
{
    struct caller *caller = container_of(waiter, struct caller, models.waiter);
    struct caller_models *models = &caller->models;
    struct model_hold **hold = &models->held.of[models->awaited];
    struct error next;

    /* The model is held here, because its files might have changed again by the next look. */
    if (model && !*hold && model_hold_get(model, caller->user, models->name, true, hold, &next))
        error = &next;
    if (!model) {
        error_format(&next, error->status, 0, "model \"%.40s\": %s", models->name, error->message);
        error = &next;
    }
    caller->resume(caller, error);
}

static struct model_waiter *begin_wait(struct caller *caller, const struct pipeline *pipeline,
                                       unsigned index)
{
    struct caller_models *models = &caller->models;

    models->awaited = index;
    (void)snprintf(models->name, sizeof models->name, "%s", pipeline->models[index].name);
    models->waiter.question = (struct model_question){0};
    models->waiter.done = on_waited;
    return &models->waiter;
}

static enum status must_wait(struct error *error)
{
    return failure(error, STATUS_MUST_WAIT, "a model is not ready");
}

static enum status find_model(struct caller *caller, const struct pipeline *pipeline,
                              unsigned index, struct error *error)
{
    const char *name = pipeline->models[index].name;
    const struct loaded_model *loaded = load_model_find(caller, name);
    struct model_folder *folder = caller->context->model_folder;
    struct model_hold **hold = &caller->models.held.of[index];
    struct folder_model found;

    if (loaded) {
        *hold = loaded->hold;
        loaded->hold->references++;
        return STATUS_OK;
    }
    if (!model_folder_find(folder, name, &found))
        return fail_as_unknown(caller, name, error);
    if (found.cached)
        return model_hold_get(found.cached, caller->user, name, true, hold, error);
    if (model_folder_read(folder, name, caller->user, begin_wait(caller, pipeline, index), error))
        return error_status(error);
    return must_wait(error);
}

enum status pipeline_models_find(struct caller *caller, struct pipeline *pipeline,
                                 const struct model_holds *opened, struct error *error)
{
    struct model_holds *held = &caller->models.held;

    if (opened && !held->of[0])
        *held = model_holds_copy(opened);
    for (unsigned i = 0; i < pipeline->model_count; i++) {
        if (!held->of[i] && find_model(caller, pipeline, i, error))
            return error_status(error);

        struct cached_model *model = held->of[i]->model;
        if (!model_is_known(model)) {
            model_ask(model, begin_wait(caller, pipeline, i));
            return must_wait(error);
        }
        pipeline->models[i].facts = &model->info->facts;
    }
    return STATUS_OK;
}

enum status pipeline_models_compile(struct caller *caller, const struct pipeline *pipeline,
                                    const struct shape *input, const char *parameters,
                                    struct plan **plan, struct error *error)
{
    for (;;) {
        const enum status status = plan_compile(pipeline, input, parameters, plan, error);
        struct plan_trial trial;

        if (status != STATUS_NEEDS_TRIAL)
            return status;
        if (caller->models.trials++ == TRIALS_MAX)
            return failure(error, STATUS_UNAVAILABLE, TRIAL_LOST_TEXT);
        if (plan_find_trial(pipeline, input, parameters, &trial)) {
            struct model_waiter *waiter = begin_wait(caller, pipeline, trial.model);

            waiter->question = (struct model_question){true, trial.inputs};
            model_ask(caller->models.held.of[trial.model]->model, waiter);
            return must_wait(error);
        }
    }
}
