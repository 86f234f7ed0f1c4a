/* The cache of models. It has each distinct model once, whoever loaded it and under any name. A
 * model that nobody uses is idle. It stays for a while, in the worker too, in case it is wanted
 * again. model_messages.h keeps the worker's copy of the cache up to date. */
#ifndef DAEMON_SUPERVISOR_SESSION_MODEL_CACHE_H
#define DAEMON_SUPERVISOR_SESSION_MODEL_CACHE_H

#include "daemon/ipc/model_info.h"
#include "daemon/supervisor/session/model_file.h"
#include "daemon/supervisor/session/totals.h"
#include "daemon/supervisor/session/users.h"

/* These are for the bundle and the info. */
#define MODEL_DESCRIPTORS 2U

struct model_cache {
    uv_loop_t *loop; /* It is NULL once the daemon is stopping. */
    const struct settings *settings;
    struct totals *totals;
    struct list entries; /* in the order of their ids */
    struct list senders; /* These entries may have a message for the worker. */
    /* The cache calls this when an entry has joined `senders`. It must not answer a waiter. */
    void (*on_sender)(void *context);
    void *context;
    uv_timer_t timer;
    uint64_t idle_max;
    uint64_t last_id;
};

/* Who used a model, and as what. */
struct model_use {
    uint32_t uid;
    bool is_from_folder;
    char name[MODEL_NAME_MAX + 1];
};

struct cached_model {
    struct model_cache *cache;
    struct list link;
    uint64_t id;
    uint32_t references;
    uint64_t idle_since_ns;
    struct list holds;
    struct model_use last_use;
    struct model_file *file; /* It is NULL once the entry is evicted, until the worker is told. */
    int info_fd;
    struct model_info *info;

    /* The rest is about the present worker. */
    struct list sender_link;
    bool was_sent;
    bool must_send;
    bool is_asked; /* The worker has yet to answer `question`. */
    struct model_question question;
    struct list waiters;
};

/* One caller's wait for a model to be read, or for the worker's answer about one. Removing it from
 * its list ends the wait. */
struct model_waiter {
    struct list link; /* The waiter's owner initialises it. */
    struct model_question question;
    /* It is called from the event loop, with either `model` or `error` NULL. The model is valid
     * only during the call, unless that holds it. */
    void (*done)(struct model_waiter *waiter, struct cached_model *model,
                 const struct error *error);
};

enum status model_cache_init(struct model_cache *cache, uv_loop_t *loop,
                             const struct settings *settings, struct totals *totals,
                             uint64_t idle_max, struct error *error);

/* After this the cache leaves the loop alone. */
void model_cache_stop(struct model_cache *cache);

/* Call this only when no model has a reference. */
void model_cache_destroy(struct model_cache *cache);

/* Makes an entry with one reference, which takes `file` if this succeeds. */
enum status model_cache_add(struct model_cache *cache, struct model_file *file,
                            struct cached_model **added, struct error *error);

/* Returns NULL if no model has this id. */
struct cached_model *model_cache_find(const struct model_cache *cache, uint64_t id);

/* Evicts the idle models that are past a limit. */
void model_cache_trim(struct model_cache *cache);

/* Evicts the model now, if it is idle. */
void model_cache_evict(struct cached_model *model);

void model_cache_get(struct cached_model *model);
void model_cache_put(struct cached_model *model);

/* The worker will have the model before it gets any later message. */
void model_cache_offer(struct cached_model *model);

/* Calls each waiter of a list once, and leaves it empty. One of `model` and `error` is NULL. */
void model_waiters_finish(struct list *waiters, struct cached_model *model,
                          const struct error *error);

static inline bool model_is_known(const struct cached_model *model)
{
    return atomic_load(&model->info->is_known);
}

#endif
