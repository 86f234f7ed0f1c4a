/* The messages that keep the worker's models up to date, and ask it to load one or to run a trial.
 * They belong to no session, so no session waits for them. The worker has at most one question
 * about a model at a time, and waiters with equal questions share the answer. */
#ifndef DAEMON_SUPERVISOR_SESSION_MODEL_MESSAGES_H
#define DAEMON_SUPERVISOR_SESSION_MODEL_MESSAGES_H

#include "daemon/supervisor/session/model_cache.h"

/* Asks the waiter's question. Its owner must keep a reference to the model while it waits. */
void model_ask(struct cached_model *model, struct model_waiter *waiter);

/* These two work as session_next_message and session_message_sent do. */
bool model_next_message(struct model_cache *cache, struct message *message, struct wire_fds *fds);
void model_message_sent(struct model_cache *cache, const struct message *message);

/* Takes the worker's answer. `error` is NULL for a success. */
void model_take_answer(struct model_cache *cache, uint64_t id, const struct error *error);

/* Fails every waiter, while there is no worker. */
void model_refuse_questions(struct model_cache *cache, const struct error *error);

/* Prepares for the next worker, which is asked the same questions. It returns whether the dead one
 * had a question. */
bool model_reset_messages(struct model_cache *cache);

#endif
