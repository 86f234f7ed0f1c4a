#include "client/lib/control.h"

#include "client/lib/errors.h"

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
            return error_disconnected(error);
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

/* Any failure ends the connection, because later replies would not match their requests. */
static enum status exchange(cubatch *gpu, const char *line, size_t length,
                            const struct wire_fds *fds, struct line_reader *reader, cJSON **reply,
                            struct error *error)
{
    pthread_mutex_lock(&gpu->control.lock);
    pthread_mutex_lock(&gpu->lock);
    enum status status = gpu->ended ? error_disconnected(error) : STATUS_OK;
    pthread_mutex_unlock(&gpu->lock);

    /* A daemon that has closed the socket may have sent its reason first, so the reply is still
     * read. */
    if (!status && !send_line(gpu->control.fd, line, length, fds) && errno != EPIPE &&
        errno != ECONNRESET)
        status = failure_errno(error, "cannot write to the daemon");
    if (!status)
        status = receive_reply(gpu->control.fd, reader, reply, error);
    if (status) {
        pthread_mutex_lock(&gpu->lock);
        connection_end(gpu);
        pthread_mutex_unlock(&gpu->lock);
    }
    pthread_mutex_unlock(&gpu->control.lock);
    return status;
}

static enum status unpack_reply(cJSON *reply, cJSON **body, struct error *error)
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
        status = unpack_reply(reply, body, error);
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

cJSON *control_request_with_number(const char *command, const char *key, uint64_t value)
{
    cJSON *request = control_request(command);

    return json_keep_if(request, json_add_u64(request, key, value));
}

/* Every real handle fits a JSON integer. A larger value is sent as 1, which is never a handle
 * either. */
cJSON *control_request_with_handle(const char *command, uint64_t handle)
{
    return control_request_with_number(command, "handle", handle <= JSON_INTEGER_MAX ? handle : 1);
}

void control_release(cubatch *gpu, const char *command, uint64_t handle)
{
    struct error unused;

    (void)control_call(gpu, control_request_with_number(command, "handle", handle), NULL, NULL,
                       NULL, &unused);
}
