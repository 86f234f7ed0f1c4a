/* Each user's quotas. A user is a uid, so opening more connections gives a user nothing more. */
#ifndef DAEMON_SUPERVISOR_SESSION_USERS_H
#define DAEMON_SUPERVISOR_SESSION_USERS_H

#include "daemon/config/settings.h"
#include "proto/util/list.h"

struct user {
    struct list link;
    uint32_t uid;
    uint32_t references;    /* Each of the user's connections and sessions holds one. */
    const uint64_t *quotas; /* This points into the settings, so a reload applies at once. */
    uint64_t used[QUOTA_KINDS];
};

/* Finds or makes the user, and adds a reference. It returns NULL if memory runs out. */
struct user *user_get(struct list *users, const struct settings *settings, uint32_t uid);

/* Drops a reference, and frees the user with the last one. `user` may be NULL. */
void user_put(struct user *user);

/* Counts `amount` against a quota. If that would pass the quota, it fails and counts nothing. */
enum status user_charge(struct user *user, enum quota quota, uint64_t amount, struct error *error);

static inline void user_refund(struct user *user, enum quota quota, uint64_t amount)
{
    user->used[quota] -= amount;
}

#endif
