#include "daemon/supervisor/session/model_messages.h"

#include <stdlib.h>
#include <string.h>

static struct cached_model *first_sender(const struct model_cache *cache)
{
    return container_of(cache->senders.next, struct cached_model, sender_link);
}

void model_ask(struct cached_model *model, struct model_waiter *waiter)
{
    list_append(&model->waiters, &waiter->link);
    model_cache_offer(model);
}

bool model_next_message(struct model_cache *cache, struct message *message, struct wire_fds *fds)
{
    while (!list_is_empty(&cache->senders)) {
        struct cached_model *model = first_sender(cache);

        *message = (struct message){.handle = model->id};
        *fds = (struct wire_fds){0};
        if (!model->file) {
            message->type = MESSAGE_DROP_MODEL;
        } else if (model->must_send) {
            message->type = MESSAGE_KEEP_MODEL;
            message->model_size = model->file->size;
            *fds = (struct wire_fds){.fds = {model->file->fd, model->info_fd}, .count = 2};
        } else if (!model->is_asked && !list_is_empty(&model->waiters)) {
            message->type = MESSAGE_ASK_MODEL;
            message->question =
                container_of(model->waiters.next, struct model_waiter, link)->question;
        } else {
            list_remove(&model->sender_link);
            continue;
        }
        return true;
    }
    return false;
}

void model_message_sent(struct model_cache *cache, const struct message *message)
{
    struct cached_model *model = first_sender(cache);

    if (message->type == MESSAGE_DROP_MODEL) {
        list_remove(&model->sender_link);
        free(model);
    } else if (message->type == MESSAGE_KEEP_MODEL) {
        model->was_sent = true;
        model->must_send = false;
    } else {
        model->is_asked = true;
        model->question = message->question;
    }
}

/* Waiters' calls may begin new waits, so those that end are first moved to a list of their own. A
 * NULL `question` stands for all. */
static void finish(struct cached_model *model, const struct model_question *question,
                   const struct error *error)
{
    struct list answered;

    list_init(&answered);
    list_for_each (node, &model->waiters) {
        const struct model_waiter *waiter = container_of(node, struct model_waiter, link);

        if (!question || memcmp(&waiter->question, question, sizeof *question) == 0) {
            list_remove(node);
            list_append(&answered, node);
        }
    }
    model->is_asked = false;
    model_cache_get(model);
    if (!list_is_empty(&model->waiters))
        model_cache_offer(model);
    model_waiters_finish(&answered, error ? NULL : model, error);
    model_cache_put(model);
}

void model_take_answer(struct model_cache *cache, uint64_t id, const struct error *error)
{
    struct cached_model *model = model_cache_find(cache, id);

    if (model)
        finish(model, &model->question, error);
}

static struct cached_model *find_awaited(const struct model_cache *cache)
{
    list_for_each (node, &cache->entries)
        if (!list_is_empty(&container_of(node, struct cached_model, link)->waiters))
            return container_of(node, struct cached_model, link);
    return NULL;
}

void model_refuse_questions(struct model_cache *cache, const struct error *error)
{
    for (struct cached_model *model; (model = find_awaited(cache));)
        finish(model, NULL, error);
}

bool model_reset_messages(struct model_cache *cache)
{
    bool had_question = false;

    list_for_each (node, &cache->senders) {
        struct cached_model *model = container_of(node, struct cached_model, sender_link);

        list_remove(node);
        if (!model->file)
            free(model);
    }
    list_for_each (node, &cache->entries) {
        struct cached_model *model = container_of(node, struct cached_model, link);

        had_question |= model->is_asked;
        model->is_asked = model->was_sent = false;
        model->must_send = true;
        atomic_store(&model->info->counters.is_loaded, 0);
        atomic_store(&model->info->counters.bytes, 0);
        list_append(&cache->senders, &model->sender_link);
    }
    model_cache_trim(cache);
    return had_question;
}
