#include "daemon/worker/memory/lending.h"

#include "daemon/worker/memory/budget.h"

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
