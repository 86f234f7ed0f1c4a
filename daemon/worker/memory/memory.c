#include "daemon/worker/memory/memory.h"

#include "daemon/log.h"
#include "proto/util/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Not all that is reported free can be allocated, and the driver needs some to load kernels. */
#define RESERVE_BYTES (256 * MIB)
#define REFRESH_NS (100 * NS_PER_MS)
#define RETRY_NS (2 * NS_PER_MS)
#define PRECEDENCE_NS (100 * NS_PER_MS)
/* The driver rounds every allocation up to this size. */
#define GRANULE_BYTES SLAB_GRANULE_BYTES

static uint64_t less_reserve(uint64_t bytes)
{
    return bytes - min_u64(RESERVE_BYTES, bytes / 2);
}

static uint64_t at_least_zero(uint64_t from, uint64_t taken)
{
    return from - min_u64(from, taken);
}

static uint64_t held(const struct memory *memory)
{
    return memory->arena_bytes + memory->slab_bytes;
}

/* The budget, less what will still be held when the running batches have ended. */
static uint64_t budget_for_batches(const struct memory *memory)
{
    return at_least_zero(memory_budget(memory), memory->slab_bytes + memory->long_bytes);
}

static uint64_t busy_arena_bytes(const struct memory *memory)
{
    uint64_t bytes = 0;

    for (unsigned lane = 0; lane < LANES_MAX; lane++)
        bytes += memory->arenas[lane].busy ? memory->arenas[lane].bytes : 0;
    return bytes;
}

static void publish(struct memory *memory)
{
    counter_set(&memory->counters->memory_budget, memory_budget(memory));
    counter_set(&memory->counters->memory_used, held(memory));
    counter_raise(&memory->counters->memory_peak, held(memory));
}

static enum status measure(struct memory *memory, struct error *error)
{
    uint64_t available = 0;

    if (memory->backend->calls->free_memory(memory->backend, &available, error))
        return error_status(error);
    available = min_u64(available, at_least_zero(memory->backend->total_bytes, held(memory)));
    counter_set(&memory->counters->memory_free, available);
    memory->measured = min_u64(memory->ceiling, less_reserve(held(memory) + available));
    publish(memory);
    return STATUS_OK;
}

static uint64_t resolve(const struct backend *backend, uint64_t bytes, double share)
{
    if (share > 0)
        return max_u64((uint64_t)(share * (double)backend->total_bytes), MIB);
    return bytes ? bytes : UINT64_MAX;
}

enum status memory_start(struct memory *memory, struct backend *backend, struct counters *counters,
                         const struct memory_limits *limits, struct error *error)
{
    *memory = (struct memory){.backend = backend, .counters = counters, .limits = *limits};
    memory->ceiling = min_u64(less_reserve(backend->total_bytes),
                              resolve(backend, limits->device_bytes, limits->device_share));
    memory->trusted = memory->ceiling;
    memory->limits.user_device_bytes =
        resolve(backend, limits->user_device_bytes, limits->user_device_share);
    list_init(&memory->slabs);
    list_init(&memory->accounts);
    counter_set(&counters->memory_total, backend->total_bytes);
    return measure(memory, error);
}

static void free_arena(struct memory *memory, struct arena *arena)
{
    struct error error;

    if (arena->base && memory->backend->calls->release(memory->backend, arena->base, &error))
        log_line("%s", error.message);
    memory->arena_bytes -= arena->bytes;
    *arena = (struct arena){0};
    publish(memory);
}

/* Frees idle arenas until `wanted` more bytes fit the budget, or none is left. */
static void free_idle_arenas(struct memory *memory, uint64_t wanted)
{
    for (unsigned i = ARENAS_MAX;
         i-- && wanted > at_least_zero(memory_budget(memory), held(memory));)
        if (!memory->arenas[i].busy)
            free_arena(memory, &memory->arenas[i]);
}

void memory_trim(struct memory *memory)
{
    free_idle_arenas(memory, UINT64_MAX);
}

void memory_refresh(struct memory *memory, uint64_t now_ns, bool regardless)
{
    const uint64_t periods = (now_ns - memory->measured_ns) / REFRESH_NS;
    struct error error;

    if (!periods && !regardless)
        return;
    memory->measured_ns = periods ? now_ns : memory->measured_ns;
    for (uint64_t i = 0; i < periods && memory->trusted < memory->ceiling; i++)
        memory->trusted = min_u64(2 * memory->trusted + GRANULE_BYTES, memory->ceiling);
    /* If the query fails, the device is lost, and the next batch finds that out. */
    if (measure(memory, &error) == STATUS_OK && held(memory) > memory_budget(memory))
        free_idle_arenas(memory, 1);
}

struct account *memory_open_account(struct memory *memory, uint32_t uid)
{
    struct account *account = NULL;

    list_for_each (node, &memory->accounts)
        if (container_of(node, struct account, link)->uid == uid)
            account = container_of(node, struct account, link);
    if (!account && (account = calloc(1, sizeof *account))) {
        account->uid = uid;
        list_init(&account->link);
        list_append(&memory->accounts, &account->link);
    }
    if (account)
        account->clients++;
    return account;
}

void memory_close_account(struct account *account)
{
    if (account && --account->clients == 0) {
        assert(account->bytes == 0 && !account->first);
        list_remove(&account->link);
        free(account);
    }
}

enum status memory_check_size(const struct memory *memory, const char *what, uint64_t bytes,
                              struct error *error)
{
    if (bytes > memory->ceiling)
        return failure(error, STATUS_NO_MEMORY,
                       "the %s needs %" PRIu64 " bytes of device memory, and the budget is %" PRIu64
                       " at most",
                       what, bytes, memory->ceiling);
    if (bytes > memory->limits.user_device_bytes)
        return failure(error, STATUS_QUOTA,
                       "the %s needs %" PRIu64
                       " bytes of device memory, and a user's quota is %" PRIu64,
                       what, bytes, memory->limits.user_device_bytes);
    return STATUS_OK;
}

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

bool memory_has_slabs(const struct memory_demand *demand)
{
    const struct slab_totals totals = count_slabs(demand);

    return !totals.missing && !totals.moving;
}

uint64_t memory_quota_left(const struct memory *memory, const struct account *account)
{
    return at_least_zero(memory->limits.user_device_bytes, account->bytes);
}

static void count_slab(struct memory *memory, struct region *slab)
{
    memory->slab_bytes += slab->size;
    slab->owner->account->bytes += slab->size;
    list_append(&memory->slabs, &slab->slab.recency);
    publish(memory);
}

static void uncount_slab(struct memory *memory, struct region *slab)
{
    memory->slab_bytes -= slab->size;
    slab->owner->account->bytes -= slab->size;
    list_remove(&slab->slab.recency);
    publish(memory);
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
    struct region *victim = NULL;
    bool running = false;

    if (memory->moves)
        return MEMORY_LATER;
    list_for_each (node, &memory->slabs) {
        struct region *slab = container_of(node, struct region, slab.recency);

        if (slab->users == 0)
            return MEMORY_LATER; /* it is being dropped */
        if (victim || slab->slab.kept || (account && slab->owner->account != account) ||
            uses(demand, demand->ref_count, slab))
            continue;
        running |= slab->slab.running > 0;
        victim = slab->slab.running ? NULL : slab;
    }
    if (victim && now_ns >= memory->retry_ns) {
        start_move(memory, victim, REGION_SPILL);
        return MEMORY_LATER;
    }
    return running || (!victim && busy_arena_bytes(memory)) ? MEMORY_SOON : MEMORY_STUCK;
}

/* A user at their quota waits for their own jobs and spills their own slabs, and nobody else
 * waits for that. */
static bool fits_quota(struct memory *memory, struct account *account,
                       const struct memory_demand *demand, uint64_t wanted, uint64_t now_ns)
{
    uint64_t slab_bytes = 0;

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

/* What long items hold, apart from slabs that the job uses too. */
static uint64_t kept_bytes(const struct memory *memory, const struct memory_demand *demand)
{
    uint64_t bytes = memory->long_bytes;

    list_for_each (node, &memory->slabs) {
        const struct region *slab = container_of(node, struct region, slab.recency);

        bytes += slab->slab.kept && !uses(demand, demand->ref_count, slab) ? slab->size : 0;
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

static enum readiness make_room(struct memory *memory, const struct memory_demand *demand,
                                uint64_t waited_ns, uint64_t now_ns)
{
    if (memory_needed(demand) + kept_bytes(memory, demand) > memory_budget(memory)) {
        if (waited_ns > memory->limits.wait_ns && !is_anothers(&memory->reserver, demand, now_ns))
            memory->reserver = (struct precedence){demand, now_ns + PRECEDENCE_NS};
        return MEMORY_LATER;
    }
    if (moves_for_another(memory, demand, now_ns))
        return MEMORY_LATER;

    const enum readiness readiness = evict(memory, NULL, demand, now_ns);
    memory->mover =
        (struct precedence){demand, readiness == MEMORY_STUCK ? 0 : now_ns + PRECEDENCE_NS};
    return readiness;
}

enum readiness memory_prepare(struct memory *memory, struct account *account,
                              const struct memory_demand *demand, uint64_t waited_ns,
                              uint64_t now_ns)
{
    const struct slab_totals slabs = count_slabs(demand);
    const uint64_t wanted = slabs.missing_bytes + demand->least_bytes;

    if (slabs.moving || (wanted && memory->is_adopting))
        return MEMORY_LATER;
    if (wanted && slabs.bytes + demand->least_bytes > memory_budget(memory)) {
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
    if (wanted > at_least_zero(budget_for_batches(memory), busy_arena_bytes(memory)))
        return MEMORY_SOON;
    if (now_ns < memory->retry_ns)
        return MEMORY_STUCK;
    if (!slabs.missing)
        return MEMORY_READY;
    if (moves_for_another(memory, demand, now_ns))
        return MEMORY_LATER;
    memory->mover = (struct precedence){demand, now_ns + PRECEDENCE_NS};
    if (!memory->moves) {
        free_idle_arenas(memory, slabs.missing->size);
        start_move(memory, slabs.missing, REGION_LOAD);
    }
    return MEMORY_LATER;
}

/* An even share lets every heavy lane have a batch, so that copies overlap kernels. */
static uint64_t lane_share(const struct memory *memory)
{
    const uint64_t share = budget_for_batches(memory) / memory->backend->tuning.heavy_lanes;

    return share < GRANULE_BYTES ? share : share / GRANULE_BYTES * GRANULE_BYTES;
}

uint64_t memory_batch_room(const struct memory *memory, uint64_t least)
{
    const uint64_t room = at_least_zero(budget_for_batches(memory), busy_arena_bytes(memory));

    return max_u64(least, min_u64(room, lane_share(memory)));
}

void memory_claim(struct memory *memory, struct account *account,
                  const struct memory_demand *demand, uint64_t scratch_bytes)
{
    account->bytes += scratch_bytes;
    for (unsigned i = 0; i < demand->ref_count; i++) {
        struct region *slab = demand->refs[i].region;

        if (slab->is_slab) {
            slab->slab.running++;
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

static void note_failure(struct memory *memory, const struct error *error, uint64_t now_ns)
{
    counter_add(&memory->counters->memory_failed_allocations, 1);
    memcpy(memory->last_failure, error->message, sizeof memory->last_failure);
    memory->retry_ns = now_ns + RETRY_NS;
}

/* The device has shown that it has less than it said. The budget falls to what is held plus half of
 * what failed. It stays at least `least`, which the failed job needs in all, so that other slabs
 * make way for that job. */
static void lower_budget(struct memory *memory, uint64_t failed_bytes, uint64_t least,
                         uint64_t now_ns)
{
    memory_trim(memory);
    memory_refresh(memory, now_ns, true);
    memory->measured_ns = now_ns;
    memory->trusted =
        min_u64(memory_budget(memory), max_u64(held(memory) + failed_bytes / 2, least));
    publish(memory);
}

static bool allocate_arena(struct memory *memory, struct arena *arena, uint64_t bytes,
                           uint64_t now_ns)
{
    struct error error;

    free_idle_arenas(memory, bytes);
    assert(held(memory) + bytes <= memory_budget(memory));
    if (memory->backend->calls->allocate(memory->backend, bytes, &arena->base, &error)) {
        arena->base = NULL;
        note_failure(memory, &error, now_ns);
        return false;
    }
    arena->bytes = bytes;
    memory->arena_bytes += bytes;
    memory->retry_ns = 0;
    publish(memory);
    return true;
}

bool memory_take_arena(struct memory *memory, unsigned lane, uint64_t bytes, uint64_t least,
                       uint64_t now_ns)
{
    struct arena *arena = &memory->arenas[lane];
    uint64_t ample = GRANULE_BYTES;

    if (bytes > arena->bytes) {
        /* Mapping device memory holds up every job, so arenas grow seldom, by doubling. */
        while (ample < bytes)
            ample *= 2;
        ample = min_u64(ample, memory_batch_room(memory, bytes));
        free_arena(memory, arena);
        if (!allocate_arena(memory, arena, ample, now_ns)) {
            memory_trim(memory);
            if (!allocate_arena(memory, arena, bytes, now_ns)) {
                lower_budget(memory, bytes, least, now_ns);
                return false;
            }
        }
    }
    arena->busy = bytes > 0;
    return true;
}

/* Returns a spare arena that suits that size. If none does, it empties the largest and returns
 * that, so that spares do not pile up. */
static struct arena *find_spare(struct memory *memory, uint64_t bytes)
{
    struct arena *largest = &memory->arenas[LANES_MAX];

    for (struct arena *arena = largest; arena < memory->arenas + ARENAS_MAX; arena++) {
        if (arena->bytes >= bytes && arena->bytes / 2 <= bytes)
            return arena;
        largest = arena->bytes > largest->bytes ? arena : largest;
    }
    free_arena(memory, largest);
    return largest;
}

bool memory_hold(struct memory *memory, struct account *account, const struct memory_demand *demand,
                 struct arena *scratch, uint64_t now_ns)
{
    const uint64_t bytes = demand->scratch_bytes;

    *scratch = (struct arena){0};
    if (bytes) {
        struct arena *spare = find_spare(memory, bytes);

        if (!spare->base && !allocate_arena(memory, spare, bytes, now_ns)) {
            lower_budget(memory, bytes, memory_needed(demand), now_ns);
            return false;
        }
        *scratch = *spare;
        *spare = (struct arena){0};
    }
    memory->long_bytes += scratch->bytes;
    account->bytes += bytes;
    account->long_items++;
    for (unsigned i = 0; i < demand->ref_count; i++)
        demand->refs[i].region->slab.kept += demand->refs[i].region->is_slab;
    return true;
}

void memory_let_go(struct memory *memory, struct account *account,
                   const struct memory_demand *demand, const struct arena *scratch)
{
    struct arena *spare = &memory->arenas[LANES_MAX];

    for (unsigned i = 0; i < demand->ref_count; i++)
        demand->refs[i].region->slab.kept -= demand->refs[i].region->is_slab;
    account->long_items--;
    account->bytes -= demand->scratch_bytes;
    memory->long_bytes -= scratch->bytes;
    while (spare->base && spare + 1 < memory->arenas + ARENAS_MAX)
        spare++;
    free_arena(memory, spare);
    *spare = *scratch;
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
        note_failure(memory, &slab->work.error, now_ns);
    if (!failed && slab->work.action != REGION_MAP)
        counter_add(slab->work.action == REGION_SPILL ? &memory->counters->buffers_spills
                                                      : &memory->counters->buffers_loads,
                    1);
    if (!failed)
        slab->slab.residency = slab->work.action == REGION_SPILL ? SLAB_ON_HOST : SLAB_ON_DEVICE;
    if (slab->work.action == REGION_SPILL ? !failed : failed)
        uncount_slab(memory, slab);
    if (failed && slab->work.action == REGION_LOAD && !slab->slab.refused)
        lower_budget(memory, slab->size, slab->size, now_ns);
}

void memory_slab_dropped(struct memory *memory, struct region *slab)
{
    if (!list_is_empty(&slab->slab.recency))
        uncount_slab(memory, slab);
}
