#include "client/lib/old_daemon.h"

#include "client/lib/record.h"

#include <stdio.h>
#include <string.h>

#define SPACES " \t\r\n"

/* Takes the next step's or kernel's name from `text`, and passes one separator after it. */
static const char *take_name(char **text)
{
    char *name = strsep(text, "=:");

    if (!name)
        return "";
    name += strspn(name, SPACES);
    for (size_t length = strlen(name); length && strchr(SPACES, name[length - 1]); length--)
        name[length - 1] = '\0';
    return name;
}

static cJSON *result_json(const struct step_spec *spec)
{
    cJSON *object = cJSON_CreateObject();
    bool complete = json_add_string(object, "step", spec->name);

    if (spec->fields)
        complete = complete &&
                   cJSON_AddNumberToObject(object, "size", (double)record_bytes(spec->fields)) &&
                   json_add(object, "fields", record_fields_json(spec->fields));
    return json_keep_if(object, complete);
}

bool old_daemon_add_details(cJSON *reply, const char *text)
{
    cJSON *results = cJSON_AddArrayToObject(reply, "results");
    cJSON *parameters = cJSON_AddArrayToObject(reply, "params");
    cJSON *first_steps = cJSON_AddArrayToObject(reply, "first_steps");
    cJSON *kernels = cJSON_AddArrayToObject(reply, "kernels");
    bool complete = parameters && kernels;
    char copy[PIPELINE_TEXT_MAX + 1];

    (void)snprintf(copy, sizeof copy, "%s", text);
    for (char *rest = copy; rest && complete;) {
        char *step = strsep(&rest, ",");
        const bool is_first = step == copy;
        const struct step_spec *spec = find_step_spec(take_name(&step));

        complete = spec && (!is_first || json_add_string(first_steps, NULL, spec->name)) &&
                   (spec != &kernel_spec || json_add_string(kernels, NULL, take_name(&step))) &&
                   (rest || json_add(results, NULL, result_json(spec)));
    }
    return complete;
}

void old_daemon_explain(struct error *error)
{
    if (error->status == STATUS_BAD_PIPELINE)
        error_format(
            error, error->status, 0,
            "%.185s (if the text is right, the daemon is too old for it: upgrade cubatchd)",
            error->message);
}

enum status old_daemon_refuse(struct error *error)
{
    return failure(error, STATUS_UNSUPPORTED,
                   "the daemon is too old for parameters, stacks, typed arrays, seeds, several "
                   "outputs and layouts: upgrade cubatchd to 0.2 or later");
}

enum status old_daemon_check_models(const cubatch *gpu, struct error *error)
{
    if (!gpu->has_models)
        return failure(error, STATUS_UNSUPPORTED,
                       "the daemon is too old for models: upgrade cubatchd to 0.2 or later");
    return STATUS_OK;
}

enum status old_daemon_check_lending(const cubatch *gpu, struct error *error)
{
    if (!gpu->has_lending)
        return failure(error, STATUS_UNSUPPORTED,
                       "the daemon is too old to lend buffers: upgrade cubatchd to 0.2 or later");
    return STATUS_OK;
}
