#include "kernels/steps/help.h"

#include <stdio.h>
#include <string.h>

const struct step_spec *const step_specs[NAMED_STEP_COUNT] = {
#define X(name) &name##_spec,
    STEP_TABLE(X)
#undef X
};

static void append(char usage[USAGE_BYTES], const char *first, const char *second)
{
    const size_t length = strlen(usage);

    (void)snprintf(usage + length, USAGE_BYTES - length, "%s%s", first, second);
}

static void append_option(char usage[USAGE_BYTES], const struct option_spec *option, bool is_first)
{
    const bool is_required = option->flags & OPTION_REQUIRED;
    const bool is_keyed = option->flags & OPTION_KEYED;

    append(usage, is_required ? "" : "[", is_first && !is_keyed ? "=" : ":");
    if (is_keyed)
        append(usage, option->name, "=");
    if (option->placeholder)
        append(usage, option->placeholder, "");
    for (size_t i = 0; option->choices && option->choices[i]; i++)
        append(usage, i || option->placeholder ? "|" : "", option->choices[i]);
    append(usage, is_required ? "" : "]", "");
}

void spec_usage(const struct step_spec *spec, char usage[USAGE_BYTES])
{
    usage[0] = '\0';
    append(usage, spec->name, "");
    for (const struct option_spec *option = spec->options; option->name; option++) {
        const struct option_spec *first = option;

        append_option(usage, option, option == spec->options);
        /* A run of options with one name is shown once. */
        while (option[1].name && strcmp(option[1].name, first->name) == 0)
            option++;
        append(usage, option == first ? "" : "...", "");
    }
}

static cJSON *option_json(const struct option_spec *option)
{
    static const char *const types[OPTION_TYPES] = {
        [OPTION_CHOICE] = "choice",     [OPTION_INTEGER] = "integer",
        [OPTION_NUMBER] = "number",     [OPTION_FLOAT32] = "number",
        [OPTION_COLOURS] = "colours",   [OPTION_SIZE] = "size",
        [OPTION_SIZE_OR_SIDE] = "size", [OPTION_RECTANGLE] = "rectangle",
        [OPTION_NAME] = "name",         [OPTION_POINTS] = "points",
        [OPTION_INTERVAL] = "interval", [OPTION_MATRIX] = "matrix"};
    cJSON *object = cJSON_CreateObject();
    bool complete =
        json_add_string(object, "name", option->name) &&
        json_add_string(object, "type", types[option->type]) &&
        json_add_bool(object, "required", option->flags & OPTION_REQUIRED) &&
        json_add_bool(object, "keyed", option->flags & OPTION_KEYED) &&
        json_add_bool(object, "per_job", option->flags & OPTION_PER_JOB) &&
        (!option->default_text || json_add_string(object, "default", option->default_text)) &&
        (option->most == 0 || (json_add_double(object, "min", option->least) &&
                               json_add_double(object, "max", option->most)));
    cJSON *choices = option->choices ? cJSON_AddArrayToObject(object, "choices") : NULL;

    for (size_t i = 0; option->choices && option->choices[i] && complete; i++)
        complete = json_add_string(choices, NULL, option->choices[i]);
    return json_keep_if(object, complete);
}

static cJSON *step_json(const struct step_spec *spec)
{
    cJSON *object = cJSON_CreateObject();
    char usage[USAGE_BYTES];

    spec_usage(spec, usage);

    bool complete = json_add_string(object, "name", spec->name) &&
                    json_add_string(object, "usage", usage) &&
                    json_add_string(object, "summary", spec->summary) &&
                    (!spec->fields || json_add(object, "fields", record_fields_json(spec->fields)));
    cJSON *options = cJSON_AddArrayToObject(object, "options");

    for (const struct option_spec *option = spec->options; option->name && complete; option++)
        complete = json_add(options, NULL, option_json(option));
    return json_keep_if(object, complete && options);
}

cJSON *steps_json(void)
{
    cJSON *result = cJSON_CreateObject();
    cJSON *steps = cJSON_AddArrayToObject(result, "steps");
    bool complete = true;

    for (int id = 0; id < NAMED_STEP_COUNT && complete; id++)
        complete = json_add(steps, NULL, step_json(step_specs[id]));
    return json_keep_if(result, complete);
}
