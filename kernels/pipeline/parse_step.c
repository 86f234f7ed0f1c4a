#include "kernels/pipeline/parse_step.h"

#include "kernels/pipeline/options.h"
#include "kernels/pipeline/spelling.h"
#include "kernels/steps/help.h"
#include "kernels/steps/image/decode.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define X(name) ", " #name
static const char *const step_names = &(STEP_TABLE(X))[2];
#undef X

struct argument {
    char *key; /* NULL for one that goes by its position */
    char *value;
};

struct step_parser {
    struct pipeline *pipeline;
    const struct step_spec *spec;
    struct option_value *options;
    struct argument arguments[STEP_OPTIONS_MAX];
    unsigned argument_count;
    unsigned position;   /* of the next argument that has no key */
    const char *culprit; /* the part of the text that an error is about, if it is about one */
};

static enum status split_arguments(struct step_parser *parser, char *text, struct error *error)
{
    while (text) {
        char *value = strsep(&text, ":");
        char *key = strchr(value, '=') ? trim(strsep(&value, "=")) : NULL;

        value = trim(value);
        if (!*value || (key && !*key))
            return failure(error, STATUS_BAD_PIPELINE, "an argument is empty");
        if (parser->argument_count == STEP_OPTIONS_MAX)
            return failure(error, STATUS_BAD_PIPELINE, "there are too many arguments");
        parser->arguments[parser->argument_count++] = (struct argument){key, value};
    }
    return STATUS_OK;
}

static enum status find_option(struct step_parser *parser, const struct argument *argument,
                               unsigned *index, struct error *error)
{
    const struct option_spec *options = parser->spec->options;
    const bool is_first = argument == parser->arguments;

    parser->culprit = argument->key ? argument->key : argument->value;
    if (!argument->key) {
        *index = parser->position++;
        if (!options[*index].name || (options[*index].flags & OPTION_KEYED) ||
            (*index == 0 && !is_first))
            return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is an argument too many",
                           argument->value);
        return STATUS_OK;
    }
    for (*index = 0; options[*index].name; (*index)++)
        if ((options[*index].flags & OPTION_KEYED) &&
            strcasecmp(options[*index].name, argument->key) == 0)
            break;
    if (!options[*index].name)
        return failure(error, STATUS_BAD_PIPELINE, "there is no option \"%.40s\"", argument->key);
    if (parser->options[*index].is_given)
        return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is given twice", argument->key);
    if (is_first && (options[0].flags & OPTION_REQUIRED))
        return failure(error, STATUS_BAD_PIPELINE, "the %s must come first", options[0].name);
    return STATUS_OK;
}

/* `text` has a brace in it. */
static enum status use_parameter(struct pipeline *pipeline, const struct option_spec *spec,
                                 char *text, struct option_value *value, struct error *error)
{
    char *end = strchr(text, '}');
    unsigned index = 0;

    if (*text != '{' || !end || end[1])
        return failure(error, STATUS_BAD_PIPELINE,
                       "\"%.40s\" is not a parameter: {name} stands for the whole %s", text,
                       spec->name);
    if (!(spec->flags & OPTION_PER_JOB))
        return failure(error, STATUS_BAD_PIPELINE,
                       "the %s cannot be a parameter, since it must be the same for every job",
                       spec->name);
    *end = '\0';

    const char *name = trim(text + 1);
    if (check_identifier("parameter", name, error))
        return error_status(error);
    while (index < pipeline->parameter_count && strcmp(pipeline->parameters[index].name, name) != 0)
        index++;
    if (index == PIPELINE_PARAMETERS_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline has more than %u parameters",
                       PIPELINE_PARAMETERS_MAX);
    if (index == pipeline->parameter_count)
        pipeline->parameters[pipeline->parameter_count++].name = name;
    *value = (struct option_value){.is_given = true, .parameter = (uint8_t)(index + 1)};
    return STATUS_OK;
}

static enum status read_arguments(struct step_parser *parser, struct error *error)
{
    const struct option_spec *specs = parser->spec->options;

    for (unsigned i = 0, index = 0; i < parser->argument_count; i++) {
        char *text = parser->arguments[i].value;

        if (find_option(parser, &parser->arguments[i], &index, error))
            return error_status(error);
        parser->culprit = text;
        if (strpbrk(text, "{}") ? use_parameter(parser->pipeline, &specs[index], text,
                                                &parser->options[index], error)
                                : option_parse(&specs[index], text, &parser->options[index], error))
            return error_status(error);
    }
    parser->culprit = NULL;
    for (unsigned i = 0; specs[i].name; i++) {
        struct option_value *value = &parser->options[i];

        if (value->is_given)
            continue;
        if (specs[i].flags & OPTION_REQUIRED)
            return failure(error, STATUS_BAD_PIPELINE, "the %s is missing", specs[i].name);
        if (specs[i].default_text && option_parse(&specs[i], specs[i].default_text, value, error))
            return error_status(error);
        value->is_given = false;
    }
    return STATUS_OK;
}

static enum status refuse_name(const char *name, size_t column, struct error *error)
{
    char suggestion[SUGGESTION_BYTES];

    spelling_suggest(name, strlen(name), step_names, suggestion);
    if (!*name)
        return failure(error, STATUS_BAD_PIPELINE, "the step at column %zu has no name" STEPS_HINT,
                       column);
    return failure(error, STATUS_BAD_PIPELINE, "unknown step \"%.40s\" at column %zu%s", name,
                   column, *suggestion ? suggestion : STEPS_HINT);
}

/* Adds the step, the column, any likely word and the usage to an error. */
static enum status refuse_arguments(const struct step_parser *parser, const char *name,
                                    struct error *error)
{
    const char *culprit = parser->culprit;
    char suggestion[SUGGESTION_BYTES] = "";
    char usage[USAGE_BYTES];

    spec_usage(parser->spec, usage);
    if (culprit && *culprit != '{')
        spelling_suggest(culprit, strlen(culprit), usage + strlen(parser->spec->name), suggestion);
    return failure(error, error_status(error), "%s, at column %zu: %s%s%s %s", parser->spec->name,
                   column_of(parser->pipeline, culprit ? culprit : name), error->message,
                   suggestion, *suggestion ? " Write" : "; write", usage);
}

enum status step_parse(struct pipeline *pipeline, char *text, struct step *step,
                       struct error *error)
{
    const char *name = trim(strsep(&text, "=:"));
    int id = 0;

    while (id < NAMED_STEP_COUNT && strcasecmp(step_kinds[id]->spec->name, name) != 0)
        id++;
    if (id == NAMED_STEP_COUNT)
        return refuse_name(name, column_of(pipeline, name), error);
    *step = (struct step){.kind = step_kinds[id],
                          .id = (enum step_id)id,
                          .first_option = (uint16_t)pipeline->option_count};

    const unsigned count = spec_option_count(step->kind->spec);
    /* The spare one keeps the size from being 0. */
    struct option_value *options =
        reallocarray(pipeline->options, pipeline->option_count + count + 1, sizeof *options);
    if (!options)
        return failure_memory(error);
    pipeline->options = options;
    pipeline->option_count += count;

    struct step_parser parser = {
        .pipeline = pipeline, .spec = step->kind->spec, .options = options + step->first_option};
    memset(parser.options, 0, count * sizeof *options);
    if (split_arguments(&parser, text, error) || read_arguments(&parser, error) ||
        (step->kind->check && step->kind->check(parser.options, error)))
        return refuse_arguments(&parser, name, error);
    if (id == STEP_decode && parser.options[DECODE_CODEC].is_given)
        step->kind = &step_decode_video;
    return STATUS_OK;
}
