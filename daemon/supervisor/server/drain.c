#include "daemon/supervisor/server/drain.h"

#include "daemon/log.h"
#include "daemon/supervisor/server/connection.h"
#include "proto/util/clock.h"

#include <inttypes.h>

#define TICK_MS 10

/* Later jobs may overtake these, so a count of completions would not do. */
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

static unsigned count_owed(struct supervisor *supervisor)
{
    unsigned count = 0;

    list_for_each (node, &supervisor->connections) {
        struct connection *connection = container_of(node, struct connection, link);

        connection->is_owed_reply &= connection->answering || connection->reply;
        if (connection->owed_jobs && !owes_jobs(connection->session, connection->owed_jobs))
            connection->owed_jobs = 0;
        count += connection->is_owed_reply || connection->owed_jobs;
    }
    return count;
}

static void on_tick(uv_timer_t *timer)
{
    struct supervisor *supervisor = timer->loop->data;
    const unsigned owed = count_owed(supervisor);

    if (owed && clock_now_ns() < supervisor->drain.due_ns)
        return;
    if (owed)
        log_line("after %" PRIu64 " ms, %u clients still have work, which is dropped",
                 supervisor->settings.drain_ms, owed);
    uv_timer_stop(timer);
    supervisor_stop(supervisor, NULL);
}

void drain_begin(struct supervisor *supervisor)
{
    struct drain *drain = &supervisor->drain;

    if (drain->active || supervisor->stopping)
        return;
    drain->active = true;
    drain->due_ns = clock_now_ns() + supervisor->settings.drain_ms * NS_PER_MS;
    listener_close(&supervisor->listener);
    service_stop(&supervisor->service, "Finishing the jobs that are in");
    list_for_each (node, &supervisor->connections) {
        struct connection *connection = container_of(node, struct connection, link);

        connection->is_owed_reply = true;
        if (connection->session)
            connection->owed_jobs = ring_queue_tail(&connection->session->ring.submitted);
    }
    if (uv_timer_init(&supervisor->loop, &drain->timer) < 0 ||
        uv_timer_start(&drain->timer, on_tick, 0, TICK_MS) < 0)
        supervisor_stop(supervisor, "cannot start a timer");
    else if (count_owed(supervisor) == 0)
        supervisor_stop(supervisor, NULL);
}
