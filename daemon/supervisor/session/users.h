/* Quotas. They follow the uid, so more connections gain nothing. */
#ifndef DAEMON_SUPERVISOR_SESSION_USERS_H
#define DAEMON_SUPERVISOR_SESSION_USERS_H

#include "daemon/config/settings.h"
#include "proto/util/list.h"

struct user {
    struct list link;
    uint32_t uid;
    uint32_t holders; /* connections and sessions */
    const uint64_t *quotas;
    uint64_t used[QUOTA_KINDS];
};

/* Finds or makes the user, with one more holder. NULL if memory runs out. */
struct user *user_get(struct list *users, const struct settings *settings, uint32_t uid);

/* Takes NULL. */
void user_put(struct user *user);

/* Counts `amount` more, or names the quota that forbids it. */
enum status user_charge(struct user *user, enum quota quota, uint64_t amount, struct error *error);

static inline void user_refund(struct user *user, enum quota quota, uint64_t amount)
{
    user->used[quota] -= amount;
}

#endif
