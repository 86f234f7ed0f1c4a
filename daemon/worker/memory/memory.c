#include "daemon/worker/memory/memory.h"

#include "daemon/worker/memory/budget.h"
#include "proto/util/clock.h"

#define PRECEDENCE_NS (100 * NS_PER_MS)
/* Decoders that have had to give back their memory do without it for this long. */
#define SHORTAGE_NS NS_PER_S

/* This stands for any model that waits for room. */
static const struct memory_demand model_demand;

static bool uses(const struct memory_demand *demand, unsigned count, const struct region *slab)
{
    for (unsigned i = 0; i < count; i++)
        if (demand->refs[i].region == slab)
            return true;
    return false;
}

/* What a job's slabs add up to. Each is counted once. */
struct slab_totals {
    uint64_t bytes;
    uint64_t lent_bytes;
    uint64_t missing_bytes;
    struct region *missing;
    bool moving;
};

static struct slab_totals count_slabs(const struct memory_demand *demand)
{
    struct slab_totals totals = {0};

    for (unsigned i = 0; i < demand->ref_count; i++) {
        struct region *slab = demand->refs[i].region;

        if (!slab->is_slab || uses(demand, i, slab))
            continue;
        totals.bytes += slab->size;
        totals.lent_bytes += slab->slab.is_lent ? slab->size : 0;
        totals.moving |= slab->slab.moving;
        if (slab->slab.residency != SLAB_ON_DEVICE) {
            totals.missing_bytes += slab->size;
            totals.missing = slab;
        }
    }
    return totals;
}

uint64_t memory_needed(const struct memory_demand *demand)
{
    return demand->least_bytes + count_slabs(demand).bytes;
}

uint64_t memory_lent_beside(const struct memory *memory, const struct memory_demand *demand)
{
    return at_least_zero(memory->lent_slab_bytes, count_slabs(demand).lent_bytes);
}

/* On an integrated device, a spilled slab takes from the same memory. A spill then only helps a job
 * to meet a setting's limit, so the machine must have room for the copy beside `limit` bytes. */
static bool is_worth_spilling(const struct memory *memory, const struct region *slab,
                              uint64_t limit)
{
    return !memory->backend->info.has[TRAIT_INTEGRATED] || limit + slab->size <= memory->offered;
}

uint64_t memory_unspillable_beside(const struct memory *memory, const struct memory_demand *demand)
{
    uint64_t bytes = 0;

    if (!memory->backend->info.has[TRAIT_INTEGRATED])
        return 0;
    list_for_each (node, &memory->slabs) {
        const struct region *slab = container_of(node, struct region, slab.recency);

        if (slab->users && !slab->slab.is_lent && !uses(demand, demand->ref_count, slab) &&
            !is_worth_spilling(memory, slab, memory->ceiling))
            bytes += slab->size;
    }
    return bytes;
}

bool memory_has_slabs(const struct memory_demand *demand)
{
    for (unsigned i = 0; i < demand->ref_count; i++) {
        const struct region *slab = demand->refs[i].region;

        if (slab->is_slab && (slab->slab.moving || slab->slab.residency != SLAB_ON_DEVICE))
            return false;
    }
    return true;
}

static void count_if_lent(struct memory *memory, const struct region *slab, uint64_t change)
{
    if (slab->slab.is_lent) {
        memory->lent_slab_bytes += change;
        slab->owner->account->lent_slab_bytes += change;
    }
}

static void count_slab(struct memory *memory, struct region *slab)
{
    count_if_lent(memory, slab, slab->size);
    memory->slab_bytes += slab->size;
    slab->owner->account->bytes += slab->size;
    list_append(&memory->slabs, &slab->slab.recency);
    budget_publish(memory);
}

static void uncount_slab(struct memory *memory, struct region *slab)
{
    count_if_lent(memory, slab, -slab->size);
    memory->slab_bytes -= slab->size;
    slab->owner->account->bytes -= slab->size;
    list_remove(&slab->slab.recency);
    budget_publish(memory);
}

static void start_move(struct memory *memory, struct region *slab, enum region_action action)
{
    if (action != REGION_SPILL)
        count_slab(memory, slab);
    slab->slab.moving = true;
    memory->moves++;
    region_submit(slab, action);
}

/* Starts to spill the least recently used slab that can go. If `account` is given, the slab must be
 * that user's. */
static enum readiness evict(struct memory *memory, const struct account *account,
                            const struct memory_demand *demand, uint64_t now_ns)
{
    const uint64_t limit = account ? budget_held(memory) : memory->ceiling;
    struct region *victim = NULL;
    bool running = false;

    if (memory->moves)
        return MEMORY_LATER;
    list_for_each (node, &memory->slabs) {
        struct region *slab = container_of(node, struct region, slab.recency);

        if (slab->users == 0)
            return MEMORY_LATER; /* it is being dropped */
        if (victim || slab->slab.kept || slab->slab.is_lent ||
            !is_worth_spilling(memory, slab, limit) ||
            (account && slab->owner->account != account) || uses(demand, demand->ref_count, slab))
            continue;
        running |= slab->slab.running > 0;
        victim = slab->slab.running ? NULL : slab;
    }
    if (victim && now_ns >= memory->retry_ns) {
        start_move(memory, victim, REGION_SPILL);
        return MEMORY_LATER;
    }
    return running || (!victim && !memory->held_by[ROLE_MODEL] && budget_busy_bytes(memory))
               ? MEMORY_SOON
               : MEMORY_STUCK;
}

/* A user at their quota waits for their own jobs and spills their own slabs, and nobody else
 * waits for that. */
static bool fits_quota(struct memory *memory, struct account *account,
                       const struct memory_demand *demand, uint64_t wanted, uint64_t now_ns)
{
    uint64_t slab_bytes = account->video_bytes;

    /* A wait for the user's videos might never end. */
    if (wanted > at_least_zero(memory->limits.user_device_bytes, account->video_bytes)) {
        memory_stop_waiting(memory, account, demand);
        return false;
    }
    if (account->first && account->first != demand)
        return false;
    if (wanted <= memory_quota_left(memory, account))
        return true;
    account->first = demand;
    list_for_each (node, &memory->slabs) {
        const struct region *slab = container_of(node, struct region, slab.recency);

        slab_bytes += slab->owner->account == account ? slab->size : 0;
    }
    if (slab_bytes + wanted > memory->limits.user_device_bytes)
        evict(memory, account, demand, now_ns);
    return false;
}

static bool is_anothers(const struct precedence *precedence, const struct memory_demand *demand,
                        uint64_t now_ns)
{
    return precedence->demand != demand && now_ns < precedence->until_ns;
}

/* This precedence does not lapse during a move, however long that takes. */
static bool moves_for_another(const struct memory *memory, const struct memory_demand *demand,
                              uint64_t now_ns)
{
    return is_anothers(&memory->mover, demand, memory->moves ? 0 : now_ns);
}

/* What long items and borrowers hold, apart from slabs that the job uses too. */
static uint64_t kept_bytes(const struct memory *memory, const struct memory_demand *demand)
{
    uint64_t bytes = memory->long_bytes;

    list_for_each (node, &memory->slabs) {
        const struct region *slab = container_of(node, struct region, slab.recency);

        if ((slab->slab.kept || slab->slab.is_lent) && !uses(demand, demand->ref_count, slab))
            bytes += slab->size;
    }
    return bytes;
}

/* A user's first long item needs only to fit. Further ones must leave half of the budget to others.
 */
static bool may_start_long(const struct memory *memory, const struct account *account,
                           const struct memory_demand *demand, uint64_t now_ns)
{
    return !moves_for_another(memory, demand, now_ns) &&
           !is_anothers(&memory->reserver, demand, now_ns) &&
           (account->long_items == 0 ||
            memory->long_bytes + demand->least_bytes <= memory_budget(memory) / 2);
}

/* Takes memory from the decoders, or else from a slab. */
static enum readiness reclaim(struct memory *memory, const struct memory_demand *demand,
                              uint64_t now_ns)
{
    if (memory->held_by[ROLE_DECODER]) {
        memory->needed_until_ns[ROLE_DECODER] = now_ns + SHORTAGE_NS;
        return MEMORY_LATER;
    }
    if (moves_for_another(memory, demand, now_ns))
        return MEMORY_LATER;

    const enum readiness readiness = evict(memory, NULL, demand, now_ns);
    memory->mover =
        (struct precedence){demand, readiness == MEMORY_STUCK ? 0 : now_ns + PRECEDENCE_NS};
    return readiness;
}

static enum readiness make_room(struct memory *memory, const struct memory_demand *demand,
                                uint64_t waited_ns, uint64_t now_ns)
{
    /* A staged item does not take memory from the engines that the items before it are using. */
    const bool follows_others =
        demand->is_staged && memory->long_bytes && budget_engine_bytes(memory);

    memory->is_short = true;
    if (follows_others ||
        memory_needed(demand) + kept_bytes(memory, demand) > memory_budget(memory)) {
        if (waited_ns > memory->limits.wait_ns && !is_anothers(&memory->reserver, demand, now_ns))
            memory->reserver = (struct precedence){demand, now_ns + PRECEDENCE_NS};
        return MEMORY_LATER;
    }

    const enum readiness readiness = reclaim(memory, demand, now_ns);
    if (readiness != MEMORY_STUCK || !memory->held_by[ROLE_MODEL])
        return readiness;
    memory->needed_until_ns[ROLE_MODEL] = now_ns + PRECEDENCE_NS;
    return MEMORY_LATER;
}

enum readiness memory_prepare_model(struct memory *memory, uint64_t wanted, uint64_t now_ns)
{
    if (wanted == 0)
        return MEMORY_READY;
    if (memory->is_adopting || now_ns < memory->needed_until_ns[ROLE_MODEL])
        return MEMORY_LATER;
    if (wanted > budget_for_batches(memory))
        return reclaim(memory, &model_demand, now_ns);
    if (wanted > budget_room(memory))
        return MEMORY_SOON;
    memory_stop_waiting(memory, &(struct account){0}, &model_demand);
    return MEMORY_READY;
}

void memory_reserve_for_model(struct memory *memory, uint64_t now_ns)
{
    memory->reserver = (struct precedence){&model_demand, now_ns + PRECEDENCE_NS};
}

enum readiness memory_prepare(struct memory *memory, struct account *account,
                              const struct memory_demand *demand, uint64_t waited_ns,
                              uint64_t now_ns)
{
    const struct slab_totals slabs = count_slabs(demand);
    const uint64_t wanted = slabs.missing_bytes + demand->least_bytes;
    const uint64_t unlent = slabs.bytes - slabs.lent_bytes + demand->least_bytes;

    if (slabs.moving || (wanted && memory->is_adopting))
        return MEMORY_LATER;
    /* No wait and no spill gives a job the room of a slab that must stay. */
    if (wanted &&
        (unlent + memory->lent_slab_bytes + memory_unspillable_beside(memory, demand) >
             memory_budget(memory) ||
         (account->lent_slab_bytes && unlent + account->lent_slab_bytes + account->video_bytes >
                                          memory->limits.user_device_bytes))) {
        memory_stop_waiting(memory, account, demand);
        return MEMORY_STUCK;
    }
    if (!fits_quota(memory, account, demand, wanted, now_ns))
        return MEMORY_STUCK;
    if (demand->is_long && !may_start_long(memory, account, demand, now_ns))
        return MEMORY_LATER;
    if (wanted == 0)
        return MEMORY_READY;
    if (wanted > budget_for_batches(memory))
        return make_room(memory, demand, waited_ns, now_ns);
    if (wanted > budget_room(memory))
        return MEMORY_SOON;
    if (now_ns < memory->retry_ns)
        return MEMORY_STUCK;
    if (!slabs.missing)
        return MEMORY_READY;
    if (moves_for_another(memory, demand, now_ns))
        return MEMORY_LATER;
    memory->mover = (struct precedence){demand, now_ns + PRECEDENCE_NS};
    if (!memory->moves) {
        budget_free_idle_arenas(memory, slabs.missing->size);
        start_move(memory, slabs.missing, REGION_LOAD);
    }
    return MEMORY_LATER;
}

void memory_claim(struct memory *memory, struct account *account,
                  const struct memory_demand *demand, uint64_t scratch_bytes)
{
    account->bytes += scratch_bytes;
    for (unsigned i = 0; i < demand->ref_count; i++) {
        struct region *slab = demand->refs[i].region;

        if (slab->is_slab) {
            slab->slab.running++;
            if (slab->slab.is_frame)
                continue;
            list_remove(&slab->slab.recency);
            list_append(&memory->slabs, &slab->slab.recency);
        }
    }
}

void memory_unclaim(struct account *account, const struct memory_demand *demand,
                    uint64_t scratch_bytes)
{
    account->bytes -= scratch_bytes;
    for (unsigned i = 0; i < demand->ref_count; i++)
        demand->refs[i].region->slab.running -= demand->refs[i].region->is_slab;
}

void memory_lend_slab(struct memory *memory, struct region *slab)
{
    assert(slab->slab.residency == SLAB_ON_DEVICE && !slab->slab.moving && !slab->slab.is_lent);
    slab->slab.is_lent = true;
    count_if_lent(memory, slab, slab->size);
}

void memory_adopt_slab(struct memory *memory, struct region *slab)
{
    start_move(memory, slab, REGION_MAP);
}

void memory_slab_moved(struct memory *memory, struct region *slab, uint64_t now_ns)
{
    const bool failed = slab->work.error.status != STATUS_OK;

    slab->slab.moving = false;
    memory->moves--;
    if (memory->mover.until_ns)
        memory->mover.until_ns = now_ns + PRECEDENCE_NS;
    /* A refusal for the user's quota says nothing about the device, so it is not tried again. */
    slab->slab.refused = slab->slab.is_state && slab->work.action == REGION_LOAD &&
                         slab->work.error.status == STATUS_QUOTA;
    if (failed && !slab->slab.refused)
        budget_note_failure(memory, &slab->work.error, now_ns);
    if (!failed && slab->work.action != REGION_MAP)
        counter_add(slab->work.action == REGION_SPILL ? &memory->counters->buffers_spills
                                                      : &memory->counters->buffers_loads,
                    1);
    if (!failed)
        slab->slab.residency = slab->work.action == REGION_SPILL ? SLAB_ON_HOST : SLAB_ON_DEVICE;
    if (slab->work.action == REGION_SPILL ? !failed : failed)
        uncount_slab(memory, slab);
    if (failed && slab->work.action == REGION_LOAD && !slab->slab.refused)
        budget_lower(memory, slab->size, slab->size, now_ns);
}

void memory_slab_dropped(struct memory *memory, struct region *slab)
{
    if (!list_is_empty(&slab->slab.recency))
        uncount_slab(memory, slab);
}
