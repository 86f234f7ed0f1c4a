#include "daemon/supervisor/server/drain.h"

#include "daemon/log.h"
#include "daemon/supervisor/server/connection.h"
#include "proto/util/clock.h"

#include <inttypes.h>

#define TICK_MS 10

/* Returns whether any job before position `end` is unfinished. Later jobs may finish first, so a
 * count of the completions cannot tell. */
static bool owes_jobs(const struct session *session, uint64_t end)
{
    const struct journal *journal = session->journal;

    if (atomic_load(&journal->taken) < end)
        return true;
    for (uint32_t slot = 0; slot < session->slots; slot++)
        if (journal_is_taken(journal, slot) && journal_position(journal, slot) < end)
            return true;
    return false;
}

/* Updates what each client is owed, and returns how many clients are still owed something. */
static unsigned count_owed(const struct drain *drain)
{
    unsigned count = 0;

    list_for_each (node, &drain->context->callers) {
        struct connection *connection = connection_at(node);
        struct owed_work *owed = &connection->owed;

        owed->reply &= connection_is_busy(connection);
        if (owed->jobs_end && !owes_jobs(connection->caller.session, owed->jobs_end))
            owed->jobs_end = 0;
        count += owed->reply || owed->jobs_end;
    }
    return count;
}

static void on_tick(uv_timer_t *timer)
{
    struct drain *drain = container_of(timer, struct drain, timer);
    const unsigned owed = count_owed(drain);

    if (owed && clock_now_ns() < drain->due_ns)
        return;
    if (owed)
        log_line("after %" PRIu64 " ms, %u clients still have work, which is dropped",
                 drain->context->settings->drain_ms, owed);
    uv_timer_stop(timer);
    lifecycle_stop(drain->lifecycle, NULL);
}

void drain_begin(struct drain *drain, struct command_context *context, struct lifecycle *lifecycle)
{
    *drain = (struct drain){.context = context,
                            .lifecycle = lifecycle,
                            .due_ns = clock_now_ns() + context->settings->drain_ms * NS_PER_MS};
    lifecycle->draining = true;
    list_for_each (node, &context->callers) {
        struct connection *connection = connection_at(node);
        const struct session *session = connection->caller.session;

        connection->owed = (struct owed_work){
            .jobs_end = session ? ring_queue_tail(&session->ring.submitted) : 0, .reply = true};
    }
    if (uv_timer_init(context->loop, &drain->timer) < 0 ||
        uv_timer_start(&drain->timer, on_tick, 0, TICK_MS) < 0)
        lifecycle_stop(lifecycle, "cannot start a timer");
    else if (count_owed(drain) == 0)
        lifecycle_stop(lifecycle, NULL);
}
