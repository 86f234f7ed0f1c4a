#include "daemon/supervisor/report.h"

#include "proto/clock.h"

#include <unistd.h>

static bool add_to_group(cJSON *status, const char *group, const char *name, uint64_t value)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(status, group);

    return json_add_u64(object ? object : cJSON_AddObjectToObject(status, group), name, value);
}

cJSON *report_status(const struct supervisor *supervisor)
{
    const struct worker_link *worker = &supervisor->worker;
    cJSON *status = cJSON_CreateObject();
    bool complete =
        json_add_string(status, "version", CUBATCH_RELEASE) &&
        json_add_u64(status, "protocol", PROTOCOL_VERSION) &&
        json_add_string(status, "backend", backend_choice_names[worker->backend]) &&
        json_add_string(status, "device", worker->device_name) &&
        json_add_bool(status, "ready", worker->ready) &&
        json_add_u64(status, "pid", (uint64_t)getpid()) &&
        json_add_u64(status, "uptime_s", (clock_now_ns() - supervisor->started_ns) / NS_PER_S) &&
        /* The connection that asks is left out. */
        json_add_u64(status, "clients", supervisor->connection_count - 1) &&
        /* Null rather than 0, which kill would take for the caller's whole group. */
        (worker->pid
             ? add_to_group(status, "worker", "pid", (uint64_t)worker->pid)
             : json_add(cJSON_AddObjectToObject(status, "worker"), "pid", cJSON_CreateNull())) &&
        add_to_group(status, "worker", "restarts", worker->restarts);

#define X(group, name, kind)                                                                       \
    complete = complete && add_to_group(status, #group, #name,                                     \
                                        counter_get(&worker->counters->group##_##name));
    COUNTER_TABLE(X)
#undef X
    return json_keep_if(
        status, complete && add_to_group(status, "regions", "count", supervisor->region_count) &&
                    add_to_group(status, "regions", "bytes", supervisor->region_bytes));
}
