#include "daemon/supervisor/session/users.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

struct user *user_get(struct list *users, const struct settings *settings, uint32_t uid)
{
    struct user *user = NULL;

    list_for_each (node, users)
        if (container_of(node, struct user, link)->uid == uid)
            user = container_of(node, struct user, link);
    if (!user && (user = calloc(1, sizeof *user))) {
        *user = (struct user){.uid = uid, .quotas = settings->quotas};
        list_init(&user->link);
        list_append(users, &user->link);
    }
    if (user)
        user->references++;
    return user;
}

void user_put(struct user *user)
{
    if (!user || --user->references)
        return;
    for (int quota = 0; quota < QUOTA_KINDS; quota++)
        assert(user->used[quota] == 0);
    list_remove(&user->link);
    free(user);
}

enum status user_charge(struct user *user, enum quota quota, uint64_t amount, struct error *error)
{
    static const char *const names[QUOTA_KINDS] = {
        [QUOTA_CONNECTIONS] = "connections (--user-connections)",
        [QUOTA_HANDLES] = "regions, kernels, pipelines and buffers (--user-handles)",
        [QUOTA_BUFFERED] = "bytes of long lines and unread replies (--user-buffered-memory)",
        [QUOTA_PINNED] = "pinned bytes (--user-pinned-memory)",
        [QUOTA_SPILLED] = "bytes of buffers, any of which may spill (--user-spilled-memory)",
    };

    /* A reload may have lowered the quota below what is used. */
    if (amount > user->quotas[quota] - min_u64(user->used[quota], user->quotas[quota]))
        return failure(error, STATUS_QUOTA,
                       "user %" PRIu32 " has %" PRIu64 " of a quota of %" PRIu64
                       " %s, and asks for %" PRIu64 " more",
                       user->uid, user->used[quota], user->quotas[quota], names[quota], amount);
    user->used[quota] += amount;
    return STATUS_OK;
}
