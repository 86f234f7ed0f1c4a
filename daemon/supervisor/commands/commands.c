#include "daemon/supervisor/commands/commands.h"

#include "daemon/supervisor/commands/clients.h"
#include "daemon/supervisor/commands/inline_run.h"
#include "daemon/supervisor/commands/items.h"
#include "daemon/supervisor/commands/load.h"
#include "daemon/supervisor/commands/report.h"
#include "daemon/supervisor/session/resources.h"
#include "kernels/pipeline/pipeline.h"
#include "proto/ring.h"
#include "proto/steps.h"
#include "proto/util/shm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* A command that succeeds has answered, or has arranged to. */
typedef enum status command_call(struct connection *connection, const cJSON *request,
                                 struct error *error);

static enum status do_status(struct connection *connection, const cJSON *request,
                             struct error *error)
{
    (void)request, (void)error;
    connection_succeed(connection, report_status(connection->supervisor));
    return STATUS_OK;
}

static enum status do_clients(struct connection *connection, const cJSON *request,
                              struct error *error)
{
    (void)request, (void)error;
    connection_succeed(connection, clients_list(connection));
    return STATUS_OK;
}

static enum status do_steps(struct connection *connection, const cJSON *request,
                            struct error *error)
{
    (void)request, (void)error;
    connection_succeed(connection, steps_json());
    return STATUS_OK;
}

static enum status do_describe(struct connection *connection, const cJSON *request,
                               struct error *error)
{
    struct item item;
    uint64_t size = 0;

    if (json_get_u64(request, "size", false, &size, error) ||
        item_read(&item, request, size, error))
        return error_status(error);
    connection_succeed(connection, item_shape_json(&item.out));
    return STATUS_OK;
}

static enum status do_attach(struct connection *connection, const cJSON *request,
                             struct error *error)
{
    struct wire_fds *fds = &connection->reply_fds;
    uint64_t version = 0;
    int doorbell = -1;

    if (json_get_u64(request, "version", true, &version, error))
        return error_status(error);
    if (version < 1)
        return failure(error, STATUS_PROTOCOL, "there is no protocol version 0; this daemon has %u",
                       PROTOCOL_VERSION);
    if (connection->session)
        return failure(error, STATUS_BAD_REQUEST, "the connection has a ring already");
    if (session_create(connection->supervisor, &connection->session_owner, connection->user,
                       RING_SLOTS, &connection->session, &doorbell, error))
        return error_status(error);

    *fds = (struct wire_fds){
        {fcntl(connection->session->ring_fd, F_DUPFD_CLOEXEC, 0), doorbell}, 2, false};
    if (fds->fds[0] < 0) {
        enum status status = failure_errno(error, "cannot pass the ring");

        session_close(connection->session);
        connection->session = NULL;
        return status;
    }
    cJSON *result = cJSON_CreateObject();
    connection_succeed(
        connection,
        json_keep_if(result, json_add_u64(result, "version", min_u64(version, PROTOCOL_VERSION)) &&
                                 json_add_u64(result, "slots", RING_SLOTS) &&
                                 json_add_u64(result, "size", ring_bytes(RING_SLOTS))));
    return STATUS_OK;
}

static enum status do_map(struct connection *connection, const cJSON *request, struct error *error)
{
    struct wire_fds *fds = &connection->reader.fds;

    (void)request;
    /* With some lost, there is no telling which of the others this request meant. */
    if (fds->truncated) {
        wire_fds_close(fds);
        return failure(error, STATUS_LIMIT,
                       "descriptors were lost: too many were sent, or the daemon has run out");
    }
    if (fds->count == 0)
        return failure(error, STATUS_BAD_DESCRIPTOR,
                       "no descriptor came with the request: send the memfd with SCM_RIGHTS");
    return session_add_region(connection->session, wire_fds_take(fds), error);
}

static enum status do_open(struct connection *connection, const cJSON *request, struct error *error)
{
    struct pipeline pipeline;
    const char *text = "";

    if (json_get_string(request, "pipeline", true, &text, error) ||
        pipeline_parse(&pipeline, text, error))
        return error_status(error);
    const struct step_kind *last = pipeline_last_kind(&pipeline);
    bool complete = json_add_bool(connection->result, "record", last->partial_words) &&
                    json_add_bool(connection->result, "output", !last->finish) &&
                    json_add_bool(connection->result, "stateful", pipeline.keeps_state) &&
                    json_add_u64(connection->result, "inputs", 1 + pipeline.takes_second);

    pipeline_clear(&pipeline);
    return complete ? session_add_pipeline(connection->session, text, error)
                    : failure_memory(error);
}

static enum status remove_resource(struct connection *connection, const cJSON *request,
                                   enum resource_kind kind, struct error *error)
{
    uint64_t handle = 0;

    if (json_get_u64(request, "handle", true, &handle, error))
        return error_status(error);
    return session_remove(connection->session, kind, handle, error);
}

static enum status do_unmap(struct connection *connection, const cJSON *request,
                            struct error *error)
{
    return remove_resource(connection, request, RESOURCE_REGION, error);
}

static enum status do_unload(struct connection *connection, const cJSON *request,
                             struct error *error)
{
    return remove_resource(connection, request, RESOURCE_KERNEL, error);
}

static enum status do_close(struct connection *connection, const cJSON *request,
                            struct error *error)
{
    return remove_resource(connection, request, RESOURCE_PIPELINE, error);
}

static enum status do_allocate(struct connection *connection, const cJSON *request,
                               struct error *error)
{
    uint64_t size = 0;

    if (json_get_u64(request, "size", true, &size, error))
        return error_status(error);
    return session_add_buffer(connection->session, size, error);
}

static enum status do_free(struct connection *connection, const cJSON *request, struct error *error)
{
    return remove_resource(connection, request, RESOURCE_BUFFER, error);
}

static enum status do_locate(struct connection *connection, const cJSON *request,
                             struct error *error)
{
    static const char *const places[] = {
        [SLAB_UNUSED] = "unused", [SLAB_ON_DEVICE] = "device", [SLAB_ON_HOST] = "host"};
    uint64_t handle = 0;

    if (json_get_u64(request, "handle", true, &handle, error))
        return error_status(error);
    const struct slab *slab =
        connection->session ? resource_find_slab(connection->session, handle) : NULL;
    const char *place = !slab                                           ? "dead"
                        : resource_is_lost(connection->session, handle) ? "lost"
                                                                        : places[slab->residency];
    cJSON *result = cJSON_CreateObject();

    connection_succeed(connection, json_keep_if(result, json_add_string(result, "place", place)));
    return STATUS_OK;
}

static enum status do_capacity(struct connection *connection, const cJSON *request,
                               struct error *error)
{
    struct shape shape = {0};
    uint64_t handle = 0;
    uint64_t size = 0;

    if (json_get_u64(request, "handle", false, &handle, error) ||
        json_get_u64(request, "size", false, &size, error) ||
        item_read_shape(&shape, request, size, error))
        return error_status(error);
    if (handle && !handle_find(&connection->session->resources[RESOURCE_PIPELINE], handle))
        return failure(error, STATUS_BAD_HANDLE,
                       "pipeline %" PRIu64 " is closed or not this connection's", handle);
    connection->asking = true;
    session_ask(connection->session, handle, &shape);
    return STATUS_OK;
}

void commands_on_changed(struct session_owner *owner, uint64_t handle, const struct error *error)
{
    struct connection *connection = container_of(owner, struct connection, session_owner);
    cJSON *result = connection->result;

    connection->result = NULL;
    result = json_keep_if(result, !error && (connection->asking
                                                 ? report_capacity(result, connection->supervisor,
                                                                   &connection->session->capacity)
                                                 : json_add_u64(result, "handle", handle)));
    connection->asking = false;
    if (error)
        connection_fail(connection, error);
    else
        connection_succeed(connection, result);
}

static const struct command {
    const char *name;
    command_call *call;
    bool changes_session;
    const char *keys[9]; /* besides "id" and "cmd" */
} commands[] = {
    {"run", inline_run_start, false, {"pipeline", SHAPE_KEYS, "data", "second"}},
    {"status", do_status, false, {NULL}},
    {"clients", do_clients, false, {NULL}},
    {"steps", do_steps, false, {NULL}},
    {"describe", do_describe, false, {"pipeline", SHAPE_KEYS, "size"}},
    {"attach", do_attach, false, {"version"}},
    {"map", do_map, true, {NULL}},
    {"unmap", do_unmap, true, {"handle"}},
    {"load", load_start, true, {LOAD_KEYS}},
    {"unload", do_unload, true, {"handle"}},
    {"open", do_open, true, {"pipeline"}},
    {"close", do_close, true, {"handle"}},
    {"allocate", do_allocate, true, {"size"}},
    {"free", do_free, true, {"handle"}},
    {"locate", do_locate, false, {"handle"}},
    {"capacity", do_capacity, true, {"handle", SHAPE_KEYS, "size"}},
};

static enum status check_keys(const struct command *command, const cJSON *request,
                              struct error *error)
{
    for (const cJSON *item = request->child; item; item = item->next) {
        bool known = strcmp(item->string, "id") == 0 || strcmp(item->string, "cmd") == 0;

        for (const char *const *key = command->keys; *key && !known; key++)
            known = strcmp(item->string, *key) == 0;
        if (!known)
            return failure(error, STATUS_BAD_REQUEST, "%s has no key \"%.64s\"", command->name,
                           item->string);
    }
    return STATUS_OK;
}

static enum status keep_id(struct connection *connection, const cJSON *request, struct error *error)
{
    const cJSON *id = cJSON_GetObjectItemCaseSensitive(request, "id");
    char digits[32];

    if (!id)
        return STATUS_OK;
    if (cJSON_IsNumber(id) && fabs(id->valuedouble) <= (double)JSON_INTEGER_MAX) {
        /* cJSON would round an integer of 16 digits. */
        (void)snprintf(digits, sizeof digits, "%.17g", id->valuedouble);
        connection->id = cJSON_CreateRaw(digits);
    } else if ((cJSON_IsString(id) && strlen(id->valuestring) <= ID_BYTES_MAX) ||
               cJSON_IsNull(id)) {
        connection->id = cJSON_Duplicate(id, false);
    } else {
        return failure(error, STATUS_BAD_REQUEST,
                       "\"id\" must be a string of up to %u bytes, or a number below 2^53",
                       ID_BYTES_MAX);
    }
    return connection->id ? STATUS_OK : failure_memory(error);
}

static enum status dispatch(struct connection *connection, const cJSON *request,
                            struct error *error)
{
    const struct command *command = commands;
    const struct command *end = commands + sizeof commands / sizeof commands[0];
    const char *name = "";

    if (keep_id(connection, request, error) || json_get_string(request, "cmd", true, &name, error))
        return error_status(error);
    while (command < end && strcmp(command->name, name) != 0)
        command++;
    if (command == end)
        return failure(error, STATUS_BAD_REQUEST, "unknown command \"%.64s\"; try run or status",
                       name);
    if (check_keys(command, request, error))
        return error_status(error);
    if (connection->supervisor->drain.active && command->call != do_status)
        return failure(error, STATUS_DISCONNECTED, "the daemon is stopping");
    if (command->changes_session) {
        if (!connection->session)
            return failure(error, STATUS_BAD_REQUEST, "%s needs a ring: send attach first", name);
        cJSON_Delete(connection->result);
        connection->result = cJSON_CreateObject();
        if (!connection->result)
            return failure_memory(error);
    }
    return command->call(connection, request, error);
}

void commands_handle(struct connection *connection, const char *line, size_t length)
{
    cJSON *request = NULL;
    struct error error;

    /* A drain waits for no request that comes after its start. */
    connection->is_owed_reply = false;
    if (json_parse_object(line, length, &request, &error) || dispatch(connection, request, &error))
        connection_fail(connection, &error);
    cJSON_Delete(request);
}
