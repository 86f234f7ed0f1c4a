#include "daemon/supervisor/commands/report.h"

#include "kernels/diagnosis/open_backend.h"
#include "proto/util/clock.h"
#include "proto/util/utf8.h"

#include <stdio.h>
#include <unistd.h>

static bool add_to_group(cJSON *status, const char *group, const char *name, uint64_t value)
{
    cJSON *object = cJSON_GetObjectItemCaseSensitive(status, group);

    return json_add_u64(object ? object : cJSON_AddObjectToObject(status, group), name, value);
}

static bool add_versions(cJSON *object, const struct device_info *device)
{
    return json_add_u64(object, "driver_version", device->driver_version) &&
           json_add_u64(object, "runtime_version", device->runtime_version);
}

bool report_capacity(cJSON *result, const struct worker_manager *manager,
                     const struct capacity *capacity)
{
    const struct counters *counters = manager->counters;

    return json_add_u64(result, "items", capacity->items) &&
           json_add_u64(result, "item_bytes", capacity->item_bytes) &&
           json_add_u64(result, "free", counter_get(&counters->memory_free)) &&
           json_add_u64(result, "total", counter_get(&counters->memory_total)) &&
           json_add_u64(result, "budget", counter_get(&counters->memory_budget)) &&
           json_add_u64(result, "used", counter_get(&counters->memory_used)) &&
           add_versions(result, &manager->device);
}

/* No process gives null and not 0, because `kill 0` would signal a script's whole process group. */
static bool add_pid(cJSON *object, const char *key, const struct child *child)
{
    return child ? json_add_u64(object, key, (uint64_t)child_pid(child))
                 : json_add(object, key, cJSON_CreateNull());
}

static bool add_text_or_null(cJSON *object, const char *key, const char *text)
{
    return *text ? json_add_string(object, key, text) : json_add(object, key, cJSON_CreateNull());
}

static bool add_worker(cJSON *status, const struct command_context *context)
{
    const struct worker_manager *manager = context->manager;
    struct error reason = {0};
    const enum status unready = context->lifecycle->draining
                                    ? failure(&reason, STATUS_UNAVAILABLE, "the daemon is stopping")
                                    : worker_manager_check_ready(manager, &reason);
    const bool complete = json_add_bool(status, "ready", !unready) &&
                          add_text_or_null(status, "reason", reason.message);
    cJSON *worker = cJSON_AddObjectToObject(status, "worker");

    return complete && add_pid(worker, "pid", manager->worker.child) &&
           add_pid(worker, "spare_pid", manager->spare.child) &&
           json_add_u64(worker, "restarts", manager->restarts) &&
           add_text_or_null(worker, "last_end", manager->last_end);
}

static bool add_kernels(cJSON *status, const struct totals *totals,
                        const struct kernel_cache *cache)
{
    const uint64_t now_ns = clock_now_ns();
    uint64_t cached = 0;
    uint64_t quarantined = 0;

    list_for_each (node, &cache->entries) {
        const struct cached_kernel *entry = container_of(node, struct cached_kernel, link);

        cached += entry->answer != NULL;
        quarantined += now_ns < entry->quarantined_until_ns;
    }
    return add_to_group(status, "kernels", "count", totals->resource_counts[RESOURCE_KERNEL]) &&
           add_to_group(status, "kernels", "cached", cached) &&
           add_to_group(status, "kernels", "compiling", cache->compiling) &&
           add_to_group(status, "kernels", "compilations", cache->compilations) &&
           add_to_group(status, "kernels", "quarantined", quarantined);
}

cJSON *report_status(const struct caller *asker)
{
    const struct command_context *context = asker->context;
    const struct worker_manager *manager = context->manager;
    const struct totals *totals = &context->sessions->totals;
    cJSON *status = cJSON_CreateObject();
    char socket[PATH_MAX];

    (void)snprintf(socket, sizeof socket, "%s", context->socket_path);
    utf8_make_printable(socket);

    bool complete =
        json_add_string(status, "version", CUBATCH_RELEASE) &&
        json_add_u64(status, "protocol", PROTOCOL_VERSION) &&
        json_add_string(status, "backend", backend_choice_names[manager->device.backend]) &&
        json_add_string(status, "device", manager->device.name) &&
        add_versions(status, &manager->device) && json_add_u64(status, "pid", (uint64_t)getpid()) &&
        json_add_string(status, "socket", socket) && json_add_u64(status, "uid", geteuid()) &&
        json_add_u64(status, "uptime_s", (clock_now_ns() - context->started_ns) / NS_PER_S) &&
        /* The client that asks is not counted. */
        json_add_u64(status, "clients", context->caller_count - 1) &&
        add_text_or_null(status, "refusal", asker->refusal.message) &&
        add_worker(status, context) && add_kernels(status, totals, context->kernel_cache);

#define X(group, name, kind)                                                                       \
    complete = complete && add_to_group(status, #group, #name,                                     \
                                        counter_get(&manager->counters->group##_##name));
    COUNTER_TABLE(X)
#undef X
    complete =
        complete &&
        add_to_group(status, "regions", "count", totals->resource_counts[RESOURCE_REGION]) &&
        add_to_group(status, "regions", "bytes", totals->resource_bytes[RESOURCE_REGION]) &&
        add_to_group(status, "buffers", "count", totals->resource_counts[RESOURCE_BUFFER]) &&
        add_to_group(status, "buffers", "bytes", totals->resource_bytes[RESOURCE_BUFFER]) &&
        add_to_group(status, "buffers", "device_bytes", totals->slab_bytes[SLAB_ON_DEVICE]) &&
        add_to_group(status, "buffers", "spilled_bytes", totals->slab_bytes[SLAB_ON_HOST]);
    return json_keep_if(status, complete);
}
