#include "daemon/supervisor/commands/report.h"

#include "proto/util/clock.h"
#include "proto/util/utf8.h"

#include <string.h>
#include <unistd.h>

static bool add_to_group(cJSON *status, const char *group, const char *name, uint64_t value)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(status, group);

    return json_add_u64(object ? object : cJSON_AddObjectToObject(status, group), name, value);
}

static bool add_versions(cJSON *object, const struct device *device)
{
    return json_add_u64(object, "driver_version", device->driver_version) &&
           json_add_u64(object, "runtime_version", device->runtime_version);
}

bool report_capacity(cJSON *result, const struct supervisor *supervisor,
                     const struct capacity *capacity)
{
    const struct counters *counters = supervisor->keeper.counters;

    return json_add_u64(result, "items", capacity->items) &&
           json_add_u64(result, "item_bytes", capacity->item_bytes) &&
           json_add_u64(result, "free", counter_get(&counters->memory_free)) &&
           json_add_u64(result, "total", counter_get(&counters->memory_total)) &&
           json_add_u64(result, "budget", counter_get(&counters->memory_budget)) &&
           json_add_u64(result, "used", counter_get(&counters->memory_used)) &&
           add_versions(result, &supervisor->keeper.device);
}

/* Null rather than 0, which kill would take for the caller's whole group. */
static bool add_pid(cJSON *object, const char *key, const struct child *child)
{
    return child ? json_add_u64(object, key, (uint64_t)child_pid(child))
                 : json_add(object, key, cJSON_CreateNull());
}

static bool add_text_or_null(cJSON *object, const char *key, const char *text)
{
    return *text ? json_add_string(object, key, text) : json_add(object, key, cJSON_CreateNull());
}

static bool add_worker(cJSON *status, const struct keeper *keeper)
{
    struct error obstacle = {0};
    const enum status unready =
        keeper->supervisor->drain.active
            ? failure(&obstacle, STATUS_UNAVAILABLE, "the daemon is stopping")
            : keeper_check_ready(keeper, &obstacle);
    const bool complete = json_add_bool(status, "ready", !unready) &&
                          add_text_or_null(status, "reason", obstacle.message);
    cJSON *worker = cJSON_AddObjectToObject(status, "worker");

    return complete && add_pid(worker, "pid", keeper->worker) &&
           add_pid(worker, "spare_pid", keeper->spare) &&
           json_add_u64(worker, "restarts", keeper->restarts) &&
           add_text_or_null(worker, "last_end", keeper->last_end);
}

static bool add_kernels(cJSON *status, const struct supervisor *supervisor)
{
    const uint64_t now_ns = clock_now_ns();
    uint64_t cached = 0;
    uint64_t quarantined = 0;

    list_for_each (node, &supervisor->catalog.entries) {
        const struct catalog_entry *entry = container_of(node, struct catalog_entry, link);

        cached += entry->answer != NULL;
        quarantined += now_ns < entry->quarantined_until_ns;
    }
    return add_to_group(status, "kernels", "count", supervisor->asset_counts[ASSET_KERNEL]) &&
           add_to_group(status, "kernels", "cached", cached) &&
           add_to_group(status, "kernels", "compiling", supervisor->catalog.compiling) &&
           add_to_group(status, "kernels", "compilations", supervisor->catalog.compilations) &&
           add_to_group(status, "kernels", "quarantined", quarantined);
}

cJSON *report_status(const struct supervisor *supervisor)
{
    const struct keeper *keeper = &supervisor->keeper;
    cJSON *status = cJSON_CreateObject();
    char socket[sizeof supervisor->listener.address.sun_path];

    memcpy(socket, supervisor->listener.address.sun_path, sizeof socket);
    utf8_make_printable(socket);

    bool complete =
        json_add_string(status, "version", CUBATCH_RELEASE) &&
        json_add_u64(status, "protocol", PROTOCOL_VERSION) &&
        json_add_string(status, "backend", backend_choice_names[keeper->device.backend]) &&
        json_add_string(status, "device", keeper->device.name) &&
        add_versions(status, &keeper->device) && json_add_u64(status, "pid", (uint64_t)getpid()) &&
        json_add_string(status, "socket", socket) && json_add_u64(status, "uid", geteuid()) &&
        json_add_u64(status, "uptime_s", (clock_now_ns() - supervisor->started_ns) / NS_PER_S) &&
        /* The connection that asks is left out. */
        json_add_u64(status, "clients", supervisor->connection_count - 1) &&
        add_worker(status, keeper) && add_kernels(status, supervisor);

#define X(group, name, kind)                                                                       \
    complete = complete && add_to_group(status, #group, #name,                                     \
                                        counter_get(&keeper->counters->group##_##name));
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
