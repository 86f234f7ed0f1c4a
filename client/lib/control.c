/* Requests on the socket. */
#include "client/lib/connection.h"

#include "proto/steps.h"

#include <stdlib.h>

cJSON *control_request(const char *command)
{
    cJSON *request = cJSON_CreateObject();

    return json_keep_if(request, json_add_string(request, "cmd", command));
}

static bool send_line(int socket, const char *line, size_t length, const struct wire_fds *fds)
{
    for (size_t at = 0; at < length;) {
        ssize_t sent = wire_send(socket, line + at, length - at, at ? NULL : fds, 0);

        if (sent < 0)
            return false;
        at += (size_t)sent;
    }
    return true;
}

static enum status receive_reply(int socket, struct line_reader *reader, cJSON **reply,
                                 struct error *error)
{
    const char *line = NULL;
    size_t length = 0;

    while (!(line = line_reader_next(reader, false, &length))) {
        ssize_t received = line_reader_fill(reader, socket, 0);

        if (received == 0 || (received < 0 && errno == ECONNRESET))
            return connection_lost(error);
        if (received < 0 && errno == EAGAIN)
            return failure(error, STATUS_NO_DAEMON, "the daemon does not answer");
        if (received < 0)
            return failure_errno(error, "cannot read the daemon's reply");
    }
    if (json_parse_object(line, length, reply, error))
        return failure(error, STATUS_PROTOCOL, "the reply is not a cubatch daemon's: %s",
                       error->message);
    return STATUS_OK;
}

/* After a failure, requests and replies no longer pair up, so the connection ends. */
static enum status exchange(cubatch *gpu, const char *line, size_t length,
                            const struct wire_fds *fds, struct line_reader *reader, cJSON **reply,
                            struct error *error)
{
    pthread_mutex_lock(&gpu->control_lock);
    pthread_mutex_lock(&gpu->lock);
    enum status status = gpu->dead ? connection_lost(error) : STATUS_OK;
    pthread_mutex_unlock(&gpu->lock);

    /* A daemon that has closed the socket may have left its reason to be read. */
    if (!status && !send_line(gpu->socket, line, length, fds) && errno != EPIPE &&
        errno != ECONNRESET)
        status = failure_errno(error, "cannot write to the daemon");
    if (!status)
        status = receive_reply(gpu->socket, reader, reply, error);
    if (status) {
        pthread_mutex_lock(&gpu->lock);
        queue_mark_dead(gpu);
        pthread_mutex_unlock(&gpu->lock);
    }
    pthread_mutex_unlock(&gpu->control_lock);
    return status;
}

static enum status open_reply(cJSON *reply, cJSON **body, struct error *error)
{
    const bool ok = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(reply, "ok"));
    const cJSON *refusal = *body =
        cJSON_DetachItemFromObjectCaseSensitive(reply, ok ? "result" : "error");
    const char *code = "";
    const char *message = "";

    if (ok && cJSON_IsObject(*body))
        return STATUS_OK;
    if (json_get_string(refusal, "code", true, &code, error) ||
        json_get_string(refusal, "message", true, &message, error) || !status_from_name(code))
        return failure(error, STATUS_PROTOCOL, "the reply has neither a result nor an error");
    return failure(error, status_from_name(code), "%s", message);
}

enum status control_call_for_body(cubatch *gpu, cJSON *request, const struct wire_fds *fds,
                                  cJSON **body, struct wire_fds *received, struct error *error)
{
    struct line_reader reader = {0};
    cJSON *reply = NULL;
    size_t length = 0;
    char *line = request ? json_print_line(request, &length) : NULL;
    enum status status =
        line ? exchange(gpu, line, length, fds, &reader, &reply, error) : failure_memory(error);

    if (!status)
        status = open_reply(reply, body, error);
    if (received) {
        *received = reader.fds;
        reader.fds.count = 0;
    }
    line_reader_clear(&reader);
    cJSON_Delete(reply);
    free(line);
    cJSON_Delete(request);
    return status;
}

enum status control_call(cubatch *gpu, cJSON *request, const struct wire_fds *fds, cJSON **result,
                         struct wire_fds *received, struct error *error)
{
    cJSON *body = NULL;
    const enum status status = control_call_for_body(gpu, request, fds, &body, received, error);

    if (!status && result)
        *result = body;
    else
        cJSON_Delete(body);
    return status;
}

cJSON *control_request_about(const char *command, const char *key, uint64_t value)
{
    cJSON *request = control_request(command);

    return json_keep_if(request, json_add_u64(request, key, value));
}

/* No handle is too large for JSON, so one that is stands for nothing, as 1 does. */
cJSON *control_request_for(const char *command, uint64_t handle)
{
    return control_request_about(command, "handle", handle <= JSON_INTEGER_MAX ? handle : 1);
}

void control_give_back(cubatch *gpu, const char *command, uint64_t handle)
{
    struct error unused;

    (void)control_call(gpu, control_request_about(command, "handle", handle), NULL, NULL, NULL,
                       &unused);
}

/* Takes the result, which is NULL if memory ran out. */
static enum status hand_over(cJSON *result, char **json, struct error *error)
{
    size_t length = 0;

    *json = result ? json_print_line(result, &length) : NULL;
    cJSON_Delete(result);
    if (!*json)
        return failure_memory(error);
    (*json)[length - 1] = '\0';
    return STATUS_OK;
}

static enum status ask_for_json(cubatch *gpu, const char *command, char **json, struct error *error)
{
    cJSON *result = NULL;

    if (connection_check(gpu, json, error) ||
        control_call(gpu, control_request(command), NULL, &result, NULL, error))
        return error_status(error);
    return hand_over(result, json, error);
}

int cubatch_daemon_status(cubatch *gpu, char **json)
{
    return ask_for_json(gpu, "status", json, last_error());
}

int cubatch_list_clients(cubatch *gpu, char **json)
{
    return ask_for_json(gpu, "clients", json, last_error());
}

int cubatch_list_steps(cubatch *gpu, char **json)
{
    if (!json)
        return failure(last_error(), STATUS_BAD_REQUEST, "an argument is NULL");
    return gpu ? ask_for_json(gpu, "steps", json, last_error())
               : hand_over(steps_json(), json, last_error());
}
