/* The public calls that return a report as JSON: the status, the clients, the models and the
 * steps. */
#include "client/lib/control.h"
#include "client/lib/errors.h"
#include "client/lib/json_text.h"
#include "client/lib/old_daemon.h"
#include "kernels/steps/help.h"

static enum status ask_for_json(cubatch *gpu, const char *command, char **json, struct error *error)
{
    cJSON *result = NULL;

    if (connection_check(gpu, json, error) ||
        control_call(gpu, control_request(command), NULL, &result, NULL, error))
        return error_status(error);
    return json_text(result, json, error);
}

int cubatch_daemon_status(cubatch *gpu, char **json)
{
    return ask_for_json(gpu, "status", json, last_error());
}

int cubatch_list_clients(cubatch *gpu, char **json)
{
    return ask_for_json(gpu, "clients", json, last_error());
}

int cubatch_list_models(cubatch *gpu, char **json)
{
    struct error *error = last_error();

    if (connection_check(gpu, json, error) || old_daemon_check_models(gpu, error))
        return error_status(error);
    return ask_for_json(gpu, "models", json, error);
}

int cubatch_list_steps(cubatch *gpu, char **json)
{
    if (!json)
        return failure(last_error(), STATUS_BAD_REQUEST, "an argument is NULL");
    return gpu ? ask_for_json(gpu, "steps", json, last_error())
               : json_text(steps_json(), json, last_error());
}
