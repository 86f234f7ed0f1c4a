#include "kernels/pipeline/parameters.h"

#include "kernels/pipeline/options.h"
#include "kernels/steps/help.h"
#include "proto/named_arrays.h"

#include <stdio.h>
#include <string.h>

/* Each parameter's value is cut out of a copy of the set. */
struct values {
    const char *set;
    char copy[PARAMETER_TEXT_MAX + 1];
    const char *texts[PIPELINE_PARAMETERS_MAX];
};

static enum status refuse_unknown(const struct pipeline *pipeline, const char *name,
                                  struct error *error)
{
    char names[MESSAGE_BYTES] = "";

    for (unsigned i = 0; i < pipeline->parameter_count; i++)
        (void)snprintf(names + strlen(names), sizeof names - strlen(names), "%s{%s}", i ? ", " : "",
                       pipeline->parameters[i].name);
    return failure(error, STATUS_BAD_ARGUMENT, "unknown parameter \"%.40s\": the pipeline has %s",
                   name, *names ? names : "none");
}

/* Cuts up `set`, and points to each parameter's value in it. */
static enum status split_set(const struct pipeline *pipeline, char *set,
                             const char *values[PIPELINE_PARAMETERS_MAX], struct error *error)
{
    while (set && *set) {
        char *value = strsep(&set, "\n");
        if (*value == NAMED_ARRAY_MARK)
            continue;

        const char *name = trim(strsep(&value, "="));
        unsigned index = 0;

        if (!value)
            return failure(error, STATUS_BAD_ARGUMENT, "parameter \"%.40s\" is not name=value",
                           name);
        while (index < pipeline->parameter_count &&
               strcmp(pipeline->parameters[index].name, name) != 0)
            index++;
        if (index == pipeline->parameter_count)
            return refuse_unknown(pipeline, name, error);
        if (values[index])
            return failure(error, STATUS_BAD_ARGUMENT, "parameter {%s} is given twice", name);
        values[index] = trim(value);
    }
    return STATUS_OK;
}

static enum status apply_to_step(const struct pipeline *pipeline, const struct step_spec *spec,
                                 const struct values *values, struct option_value *options,
                                 struct error *error)
{
    char usage[USAGE_BYTES];

    for (unsigned i = 0; spec->options[i].name; i++) {
        if (!options[i].parameter)
            continue;
        const char *name = pipeline->parameters[options[i].parameter - 1].name;
        const char *text = values->texts[options[i].parameter - 1];

        if (!text)
            return failure(error, STATUS_BAD_ARGUMENT,
                           "parameter {%s} is missing: the job must give the %s for %s", name,
                           spec->options[i].name, spec->name);
        if (option_parse(&spec->options[i], text, &options[i], error)) {
            spec_usage(spec, usage);
            return failure(error, STATUS_BAD_ARGUMENT, "parameter {%s}: %s; it is for %s", name,
                           error->message, usage);
        }
        /* The copy is about to go, and the set has the same text in the same place. */
        if (spec->options[i].type == OPTION_POINTS)
            options[i].points.text = values->set + (text - values->copy);
        else if (spec->options[i].type == OPTION_MATRIX)
            options[i].matrix = values->set + (text - values->copy);
    }
    return STATUS_OK;
}

enum status parameters_apply(const struct pipeline *pipeline, const char *set,
                             struct option_value *options, struct error *error)
{
    const size_t length = strnlen(set, PARAMETER_TEXT_MAX);
    struct values values;

    values.set = set;
    memcpy(values.copy, set, length);
    values.copy[length] = '\0';
    memset(values.texts, 0, sizeof values.texts);
    if (split_set(pipeline, values.copy, values.texts, error))
        return error_status(error);
    memcpy(options, pipeline->options, pipeline->option_count * sizeof *options);
    for (unsigned i = 0; i < pipeline->step_count; i++) {
        const struct step *step = &pipeline->steps[i];

        if (apply_to_step(pipeline, step->kind->spec, &values, options + step->first_option, error))
            return error_status(error);
    }
    return STATUS_OK;
}
