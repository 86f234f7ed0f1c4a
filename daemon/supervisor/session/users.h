/* Each user's quotas. A user is a uid, so opening more connections gives a user nothing more. */
#ifndef DAEMON_SUPERVISOR_SESSION_USERS_H
#define DAEMON_SUPERVISOR_SESSION_USERS_H

#include "daemon/config/settings.h"
#include "daemon/supervisor/session/descriptors.h"
#include "daemon/supervisor/session/limit_log.h"
#include "daemon/supervisor/session/usage_table.h"
#include "proto/util/list.h"

/* The users who have a connection or a session. */
struct users {
    struct list all;
    const uint64_t *quotas; /* This points into the settings, so a reload applies at once. */
    struct descriptor_budget budget;
    uint64_t descriptors; /* All users together have been charged this many. */
    struct usage_table usage;
    struct limit_log log;
};

struct user {
    struct users *users;
    struct list link;
    uint32_t uid;
    uint32_t references; /* Each of the user's connections and sessions holds one. */
    uint32_t guests;     /* This many of the user's connections are over a limit. */
    uint64_t used[QUOTA_KINDS];
    uint64_t descriptors;
    bool has_usage_row;
    uint32_t usage_row;
};

enum status users_init(struct users *users, uv_loop_t *loop, const struct settings *settings,
                       struct error *error);

/* Call this only when every user has gone. */
void users_destroy(struct users *users);

/* Finds or makes the user, and adds a reference. It returns NULL if memory runs out. */
struct user *user_get(struct users *users, uint32_t uid);

/* Drops a reference, and frees the user with the last one. `user` may be NULL. */
void user_put(struct user *user);

/* Gives the user a row of the worker's `counters`, unless they have one. A session needs it. */
void user_take_usage_row(struct user *user, struct usage *counters);

/* Counts `amount` against a quota. If that would pass the quota, it fails and counts nothing. */
enum status user_charge(struct user *user, enum quota quota, uint64_t amount, struct error *error);

static inline void user_refund(struct user *user, enum quota quota, uint64_t amount)
{
    user->used[quota] -= amount;
}

/* Counts descriptors against the user's share of the budget, in the same way. */
enum status user_charge_descriptors(struct user *user, uint64_t count, struct error *error);

/* Counts descriptors that already exist and cannot be closed, even if they do not fit the share. */
static inline void user_add_descriptors(struct user *user, uint64_t count)
{
    user->descriptors += count;
    user->users->descriptors += count;
}

static inline void user_refund_descriptors(struct user *user, uint64_t count)
{
    user->descriptors -= count;
    user->users->descriptors -= count;
}

/* Logs what happened to something of the user's, as in "refusing a request", at a bounded rate. */
static inline void user_log(const struct user *user, const char *event, const char *cause)
{
    limit_log_write(&user->users->log, user->uid, event, cause);
}

#endif
