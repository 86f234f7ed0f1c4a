#include "daemon/supervisor/session/users.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum status users_init(struct users *users, uv_loop_t *loop, const struct settings *settings,
                       struct error *error)
{
    *users = (struct users){.quotas = settings->quotas};
    list_init(&users->all);
    if (descriptor_budget_init(&users->budget, error) || limit_log_init(&users->log, loop, error))
        return error_status(error);
    return usage_table_init(&users->usage, error);
}

void users_destroy(struct users *users)
{
    assert(list_is_empty(&users->all));
    limit_log_flush(&users->log);
    usage_table_destroy(&users->usage);
}

struct user *user_get(struct users *users, uint32_t uid)
{
    struct user *user = NULL;

    list_for_each (node, &users->all)
        if (container_of(node, struct user, link)->uid == uid)
            user = container_of(node, struct user, link);
    if (!user && (user = calloc(1, sizeof *user))) {
        *user = (struct user){.users = users, .uid = uid};
        list_init(&user->link);
        list_append(&users->all, &user->link);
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
    assert(user->descriptors == 0);
    if (user->has_usage_row)
        usage_table_leave(&user->users->usage, user->usage_row);
    list_remove(&user->link);
    free(user);
}

void user_take_usage_row(struct user *user, struct usage *counters)
{
    if (!user->has_usage_row)
        user->usage_row = usage_table_join(&user->users->usage, counters, user->uid);
    user->has_usage_row = true;
}

enum status user_charge(struct user *user, enum quota quota, uint64_t amount, struct error *error)
{
    static const char *const names[QUOTA_KINDS] = {
        [QUOTA_CONNECTIONS] = "connections (--user-connections)",
        [QUOTA_HANDLES] = "regions, kernels, models, pipelines and buffers (--user-handles)",
        [QUOTA_BUFFERED] = "bytes of long lines and unread replies (--user-buffered-memory)",
        [QUOTA_MAPPED] = "bytes of regions, buffers and models (--user-mapped-memory)",
        [QUOTA_PINNED] = "pinned bytes (--user-pinned-memory)",
        [QUOTA_SPILLED] = "bytes of buffers, any of which may spill (--user-spilled-memory)",
    };
    const uint64_t limit = user->users->quotas[quota];

    /* A reload may have lowered the quota below what is used. */
    if (amount > limit - min_u64(user->used[quota], limit))
        return failure(error, STATUS_QUOTA,
                       "user %" PRIu32 " has %" PRIu64 " of a quota of %" PRIu64
                       " %s, and asks for %" PRIu64 " more",
                       user->uid, user->used[quota], limit, names[quota], amount);
    user->used[quota] += amount;
    return STATUS_OK;
}

enum status user_charge_descriptors(struct user *user, uint64_t count, struct error *error)
{
    const struct descriptor_budget *budget = &user->users->budget;
    const uint64_t of_others = user->users->descriptors - user->descriptors;
    const uint64_t share = descriptor_share(budget, of_others);

    if (count && user->descriptors + count > share)
        return failure(error, STATUS_QUOTA,
                       "user %" PRIu32 " has %" PRIu64 " of a share of %" PRIu64
                       " descriptors, and asks for %" PRIu64 " more; other users have %" PRIu64
                       " of the daemon's %" PRIu64
                       ": use fewer connections, regions and buffers, or raise the daemon's %s",
                       user->uid, user->descriptors, share, count, of_others, budget->for_clients,
                       budget->setting);
    user_add_descriptors(user, count);
    return STATUS_OK;
}
