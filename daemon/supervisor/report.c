#include "daemon/supervisor/report.h"

#include "proto/clock.h"

#include <unistd.h>

static bool add_to_group(cJSON *status, const char *group, const char *name, uint64_t value)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(status, group);

    return json_add_u64(object ? object : cJSON_AddObjectToObject(status, group), name, value);
}

static bool add_versions(cJSON *object, const struct worker_link *worker)
{
    return json_add_u64(object, "driver_version", worker->driver_version) &&
           json_add_u64(object, "runtime_version", worker->runtime_version);
}

bool report_capacity(cJSON *result, const struct supervisor *supervisor,
                     const struct capacity *capacity)
{
    const struct counters *counters = supervisor->worker.counters;

    return json_add_u64(result, "items", capacity->items) &&
           json_add_u64(result, "item_bytes", capacity->item_bytes) &&
           json_add_u64(result, "free", counter_get(&counters->memory_free)) &&
           json_add_u64(result, "total", counter_get(&counters->memory_total)) &&
           json_add_u64(result, "budget", counter_get(&counters->memory_budget)) &&
           json_add_u64(result, "used", counter_get(&counters->memory_used)) &&
           add_versions(result, &supervisor->worker);
}

cJSON *report_status(const struct supervisor *supervisor)
{
    const struct worker_link *worker = &supervisor->worker;
    cJSON *status = cJSON_CreateObject();
    bool complete =
        json_add_string(status, "version", CUBATCH_RELEASE) &&
        json_add_u64(status, "protocol", PROTOCOL_VERSION) &&
        json_add_string(status, "backend", backend_choice_names[worker->backend]) &&
        json_add_string(status, "device", worker->device_name) && add_versions(status, worker) &&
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
    complete =
        complete &&
        add_to_group(status, "regions", "count", supervisor->asset_counts[ASSET_REGION]) &&
        add_to_group(status, "regions", "bytes", supervisor->asset_bytes[ASSET_REGION]) &&
        add_to_group(status, "buffers", "count", supervisor->asset_counts[ASSET_BUFFER]) &&
        add_to_group(status, "buffers", "bytes", supervisor->asset_bytes[ASSET_BUFFER]) &&
        add_to_group(status, "buffers", "device_bytes", supervisor->slab_bytes[SLAB_ON_DEVICE]) &&
        add_to_group(status, "buffers", "spilled_bytes", supervisor->slab_bytes[SLAB_ON_HOST]);
    return json_keep_if(status, complete);
}
