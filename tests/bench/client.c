#include "tests/bench/client.h"

#include "proto/util/clock.h"
#include "tests/support/reference.h"

bool client_open(struct client *client, const struct through_cubatch *settings,
                 const char *pipeline, uint64_t job_bytes)
{
    const struct cubatch_code code = {.data = client->kernel};
    cubatch_kernel kernel = 0;
    void *memory = NULL;

    client->settings = settings;
    client->depth = settings->depth;
    if (cubatch_connect(settings->socket, &client->gpu) ||
        cubatch_set_priority(client->gpu, settings->priority) ||
        (client->kernel && cubatch_kernel_load(client->gpu, &code, &kernel, NULL)) ||
        cubatch_pipeline_open(client->gpu, pipeline, &client->pipeline) ||
        (job_bytes && cubatch_region_alloc(client->gpu, client->depth * job_bytes, &memory)))
        return load_failed("setting up", cubatch_last_error());
    client->memory = memory;
    return true;
}

static bool check_record(const struct client *client, const struct cubatch_result *result)
{
    const struct cubatch_stats *expected = &client->expected[result->tag];
    uint32_t *words = client->jobs[result->tag].output.data;

    if (!client->kernel)
        return stats_are_equal(&result->record.stats, expected);

    const bool right = words[0] == expected->count && words[1] == expected->min &&
                       words[2] == expected->max && words[3] == expected->sum;
    /* So that the next round cannot pass on this one's answer. */
    words[0] = 0;
    return right;
}

/* Returns the time from which the next job counts. A late job does not put off the ones after it,
 * so a stall shows in every job that it delays. */
static uint64_t await_turn(const struct client *client, uint64_t last_ns)
{
    const uint64_t due_ns = last_ns + client->settings->period_us * NS_PER_US;

    if (due_ns == last_ns || last_ns == 0)
        return client->depth == 1 ? clock_now_ns() : 0;
    while (clock_now_ns() < due_ns)
        clock_relax();
    return due_ns;
}

bool client_circulate(struct client *client, struct member *member)
{
    static struct cubatch_result results[DEPTH_MAX];
    static struct cubatch_job again[DEPTH_MAX];
    uint64_t since_ns = 0;
    uint64_t bytes = 0;
    size_t count = 0;
    bool goes_on = true;

    for (unsigned i = 0; i < client->depth; i++) {
        if (client->pipeline)
            client->jobs[i].pipeline = client->pipeline;
        client->jobs[i].tag = i;
    }
    if (cubatch_submit(client->gpu, client->jobs, client->depth, NULL, 0))
        return load_failed("submit", cubatch_last_error());
    for (size_t in_flight = client->depth; in_flight; bytes %= MIB) {
        if (cubatch_reap(client->gpu, results, DEPTH_MAX, &count, -1))
            return load_failed("reap", cubatch_last_error());
        if (since_ns && member)
            member_time(member, clock_now_ns() - since_ns);
        for (size_t i = 0; i < count; i++) {
            if (results[i].status)
                return load_failed("a job", results[i].message);
            if (client->expected && !check_record(client, &results[i]))
                return load_failed("a job", "its record is wrong");
            if (client->check && !client->check(client, &results[i]))
                return false;
            again[i] = client->jobs[results[i].tag];
            bytes += again[i].input[0].size;
        }
        goes_on =
            goes_on && (member ? member_report(member, client->counts_mib ? bytes / MIB : count)
                               : client->goes_on && client->goes_on(client));
        if (!goes_on) {
            in_flight -= count;
            continue;
        }
        since_ns = await_turn(client, since_ns);
        if (cubatch_submit(client->gpu, again, count, NULL, 0))
            return load_failed("submit", cubatch_last_error());
    }
    return true;
}

bool load_by_member(struct member *member, const void *context)
{
    const struct trial *own = (const struct trial *)context + member_index(member);

    return own->load(member, own->context);
}

bool connections_open(const char *socket, cubatch **connections, unsigned count)
{
    const struct cubatch_job job = {.input = {{.data = "a", .size = 1}}};
    struct cubatch_result result;

    for (unsigned i = 0; i < count; i++) {
        if (cubatch_connect(socket, &connections[i]) ||
            cubatch_run(connections[i], "stats", &job, &result))
            return load_failed("one of many connections", cubatch_last_error());
        if (result.record.stats.sum != 'a')
            return load_failed("one of many connections", "its record is wrong");
    }
    return true;
}

void connections_close(cubatch **connections, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        cubatch_close(connections[i]);
        connections[i] = NULL;
    }
}
