/* The public calls that return a report as JSON: the status, the clients and the steps. */
#include "client/lib/control.h"
#include "client/lib/errors.h"
#include "kernels/steps/help.h"

/* Turns `result` into text, and frees it. A NULL `result` means that memory ran out. */
static enum status print_report(cJSON *result, char **json, struct error *error)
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
    return print_report(result, json, error);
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
               : print_report(steps_json(), json, last_error());
}
