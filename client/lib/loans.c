/* The public call that lends a buffer's memory to the program. */
#include "client/lib/control.h"
#include "client/lib/errors.h"
#include "client/lib/old_daemon.h"

#include <string.h>

static bool read_uuid(const char *text, struct cubatch_loan *loan)
{
    static const char digits[] = "0123456789abcdef";
    const size_t length = 2 * sizeof loan->uuid;

    if (strspn(text, digits) != length || text[length])
        return false;
    for (size_t i = 0; i < length; i++)
        loan->uuid[i / 2] = (uint8_t)(loan->uuid[i / 2] << 4 | (strchr(digits, text[i]) - digits));
    return true;
}

static enum status read_loan(const cJSON *result, struct wire_fds *fds, struct cubatch_loan *loan,
                             struct error *error)
{
    struct cubatch_loan given = {0};
    const char *backend = "";
    const char *uuid = "";

    if (fds->truncated)
        return failure(error, STATUS_LIMIT, "this process has run out of descriptors");
    if (fds->count == 0 || json_get_u64(result, "size", true, &given.size, error) ||
        json_get_string(result, "backend", true, &backend, error) ||
        json_get_string(result, "uuid", false, &uuid, error))
        return failure(error, STATUS_PROTOCOL, "the daemon's reply does not describe a loan");
    if (strcmp(backend, "cpu") == 0)
        given.memory = CUBATCH_HOST_MEMORY;
    else if (strcmp(backend, "cuda") == 0 && read_uuid(uuid, &given))
        given.memory = CUBATCH_CUDA_MEMORY;
    else
        return failure(error, STATUS_PROTOCOL,
                       "the daemon lends memory of a device that this library does not know");
    given.fd = wire_fds_take(fds);
    *loan = given;
    return STATUS_OK;
}

int cubatch_buffer_lend(cubatch *gpu, cubatch_buffer buffer, struct cubatch_loan *loan)
{
    struct error *error = last_error();
    struct wire_fds fds = {0};
    cJSON *result = NULL;

    if (loan)
        *loan = (struct cubatch_loan){.fd = -1};
    if (connection_check(gpu, loan, error) || old_daemon_check_lending(gpu, error))
        return error_status(error);

    enum status status =
        control_call(gpu, control_request_with_handle("lend", buffer), NULL, &result, &fds, error);
    if (!status)
        status = read_loan(result, &fds, loan, error);
    wire_fds_close(&fds);
    cJSON_Delete(result);
    return status;
}
