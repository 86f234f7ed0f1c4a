#include "daemon/worker/memory/lending.h"

#include "daemon/worker/memory/budget.h"

#include <inttypes.h>

static void lend(struct memory *memory, uint64_t bytes)
{
    budget_free_idle_arenas(memory, bytes);
    memory->lent_bytes += bytes;
}

bool lending_to_decoder(struct memory *memory, uint64_t bytes, uint64_t now_ns)
{
    /* Decoders have at most half of the budget, which leaves room for the items that they make. */
    if (lending_is_recalled(memory, ROLE_DECODER, now_ns) || memory->is_adopting ||
        memory->held_by[ROLE_DECODER] + bytes > memory_budget(memory) / 2 ||
        bytes > budget_room(memory))
        return false;
    lend(memory, bytes);
    return true;
}

uint64_t lending_to_model(struct memory *memory, uint64_t least, bool is_sparing)
{
    const uint64_t bytes = max_u64(least, is_sparing ? 0 : budget_unused(memory) / 4 * 3);

    lend(memory, bytes);
    return bytes;
}

void lending_settle(struct memory *memory, enum engine_role role, uint64_t lent,
                    uint64_t held_before, uint64_t held)
{
    assert(held <= held_before + lent);
    memory->lent_bytes -= lent;
    memory->held_by[role] += held - held_before;
    budget_publish(memory);
}

/* Videos and lent slabs never give way, so they leave a quarter of a budget or a quota for jobs. */
static uint64_t room_to_keep(uint64_t whole, uint64_t held, uint64_t unused)
{
    return min_u64(at_least_zero(whole / 4 * 3, held), unused);
}

enum status lending_to_video(struct memory *memory, struct account *account, uint64_t bytes,
                             struct error *error)
{
    const uint64_t quota = memory->limits.user_device_bytes;
    const uint64_t in_quota = room_to_keep(quota, account->video_bytes + account->lent_slab_bytes,
                                           memory_quota_left(memory, account));
    const uint64_t in_budget =
        room_to_keep(memory_budget(memory), memory->video_bytes + memory->lent_slab_bytes,
                     memory->is_adopting ? 0 : budget_room(memory));

    if (bytes > in_quota)
        return failure(error, STATUS_QUOTA,
                       "the user's quota of %" PRIu64 " has %" PRIu64 " more for videos", quota,
                       in_quota);
    if (bytes > in_budget) {
        memory->is_short = true;
        return failure(error, STATUS_NO_MEMORY,
                       "the budget of %" PRIu64 " has %" PRIu64 " more for videos",
                       memory_budget(memory), in_budget);
    }
    budget_free_idle_arenas(memory, bytes);
    memory->video_bytes += bytes;
    account->video_bytes += bytes;
    account->bytes += bytes;
    counter_set(&memory->counters->video_bytes, memory->video_bytes);
    budget_publish(memory);
    return STATUS_OK;
}

bool lending_never_suits_video(const struct memory *memory, uint64_t bytes)
{
    return bytes >
           room_to_keep(min_u64(memory->ceiling, memory->limits.user_device_bytes), 0, UINT64_MAX);
}

void lending_return_from_video(struct memory *memory, struct account *account, uint64_t bytes)
{
    memory->video_bytes -= bytes;
    account->video_bytes -= bytes;
    account->bytes -= bytes;
    counter_set(&memory->counters->video_bytes, memory->video_bytes);
    budget_publish(memory);
}

enum status lending_check_slab(const struct memory *memory, const struct region *slab,
                               struct error *error)
{
    const struct account *account = slab->owner->account;
    const uint64_t quota = memory->limits.user_device_bytes;
    const uint64_t of_user = account->video_bytes + account->lent_slab_bytes;
    const uint64_t of_all = memory->video_bytes + memory->lent_slab_bytes;
    const bool is_over_quota = slab->size > room_to_keep(quota, of_user, UINT64_MAX);

    /* The budget itself may be lower for a moment, after a failed allocation. */
    if (!is_over_quota && slab->size <= room_to_keep(memory->measured, of_all, UINT64_MAX))
        return STATUS_OK;
    return failure(error, is_over_quota ? STATUS_QUOTA : STATUS_NO_MEMORY,
                   "cannot lend %" PRIu64 " bytes: lent buffers and videos may hold three quarters "
                   "of the %s of %" PRIu64 ", and they hold %" PRIu64,
                   slab->size, is_over_quota ? "user's quota" : "budget",
                   is_over_quota ? quota : memory->measured, is_over_quota ? of_user : of_all);
}
