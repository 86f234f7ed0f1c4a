#include "kernels/pipeline/pipeline.h"

#include "kernels/pipeline/spelling.h"
#include "kernels/steps/image/fused.h"
#include "proto/steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"

#define X(name, ...) ", " #name
static const char step_list[] = ALL_STEPS(X);
#undef X

static char *trim(char *text)
{
    text += strspn(text, SPACES);
    for (size_t length = strlen(text); length && strchr(SPACES, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

static enum status split_arguments(char *text, struct step_arguments *arguments,
                                   struct error *error)
{
    while (text) {
        char *value = strsep(&text, ":");
        char *key = strchr(value, '=') ? trim(strsep(&value, "=")) : NULL;

        value = trim(value);
        if (!*value || (key && !*key))
            return failure(error, STATUS_BAD_PIPELINE, "an argument is empty");
        if (arguments->count == STEP_ARGUMENTS_MAX)
            return failure(error, STATUS_BAD_PIPELINE, "there are too many arguments");
        for (unsigned i = 0; key && i < arguments->count; i++)
            if (arguments->items[i].key && strcasecmp(arguments->items[i].key, key) == 0)
                return failure(error, STATUS_BAD_PIPELINE, "\"%.40s\" is given twice", key);
        arguments->items[arguments->count++] = (struct step_argument){key, value};
    }
    return STATUS_OK;
}

static enum status refuse_name(const char *name, size_t column, struct error *error)
{
    char suggestion[SUGGESTION_BYTES];

    spelling_suggest(name, strlen(name), step_list, suggestion);
    if (!*name)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the step at column %zu has no name; the steps are %s", column,
                       step_list + 2);
    return failure(error, STATUS_BAD_PIPELINE, "unknown step \"%.40s\" at column %zu%s%s", name,
                   column, *suggestion ? suggestion : "; the steps are ",
                   *suggestion ? "" : step_list + 2);
}

/* A step's own message quotes the argument at fault, if there is one. */
static enum status refuse_arguments(const char *start, const struct step *step, const char *name,
                                    const struct step_arguments *arguments, struct error *error)
{
    const char *usage = step_texts[step->id].usage;
    char suggestion[SUGGESTION_BYTES] = "";
    const char *place = name;

    for (unsigned i = 0; i < 2 * arguments->count && place == name; i++) {
        const char *part = i % 2 ? arguments->items[i / 2].value : arguments->items[i / 2].key;
        char quoted[48];

        (void)snprintf(quoted, sizeof quoted, "\"%.40s\"", part ? part : "");
        if (part && strstr(error->message, quoted)) {
            place = part;
            spelling_suggest(part, strlen(part), usage + strlen(step_texts[step->id].name),
                             suggestion);
        }
    }
    return failure(error, STATUS_BAD_PIPELINE, "%s, at column %zu: %s%s%s %s", step->kind->name,
                   (size_t)(place - start) + 1, error->message, suggestion,
                   *suggestion ? " Write" : "; write", usage);
}

/* `start` is that of the whole pipeline. */
static enum status parse_step(const char *start, struct step *step, char *text, struct error *error)
{
    const char *name = trim(strsep(&text, "=:"));
    struct step_arguments arguments = {0};
    int id = 0;

    while (id < NAMED_STEP_COUNT && strcasecmp(step_kinds[id]->name, name) != 0)
        id++;
    if (id == NAMED_STEP_COUNT)
        return refuse_name(name, (size_t)(name - start) + 1, error);
    step->id = (enum step_id)id;
    step->kind = step_kinds[id];
    step->parameters = calloc(1, max_u64(step->kind->parameters_size, 1));
    if (!step->parameters)
        return failure_memory(error);
    if (split_arguments(text, &arguments, error) ||
        step->kind->parse(step->parameters, &arguments, error))
        return refuse_arguments(start, step, name, &arguments, error);
    return STATUS_OK;
}

/* Adds a step to what the pipeline says of them all. */
static void note_step(struct pipeline *pipeline, const struct step *step)
{
    const unsigned index = (unsigned)(step - pipeline->steps);

    pipeline->kernel_steps |= (uint32_t)(step->id == STEP_kernel) << index;
    if (step->kind->takes_second)
        pipeline->second_step = index;
    pipeline->takes_second |= step->kind->takes_second;
    pipeline->keeps_state |= step->kind->state_bytes > 0;
    pipeline->is_costly |= step->kind->is_costly;
    pipeline->streams &= step->kind->streams;
    pipeline->partial_words = step->kind->partial_words;
    pipeline->op_bytes += step->kind->op_size;
}

static enum status parse_steps(struct pipeline *pipeline, char *text, struct error *error)
{
    for (const char *start = text; text;) {
        if (pipeline->step_count == PIPELINE_STEPS_MAX)
            return failure(error, STATUS_LIMIT, "the pipeline has more than %u steps",
                           PIPELINE_STEPS_MAX);
        struct step *step = &pipeline->steps[pipeline->step_count++];
        enum status status = parse_step(start, step, strsep(&text, ","), error);

        if (status)
            return status;
        if (pipeline->partial_words)
            return failure(error, STATUS_BAD_PIPELINE, "%s makes a record, so it must come last",
                           step[-1].kind->name);
        if (pipeline->takes_second && step->kind->takes_second)
            return failure(error, STATUS_BAD_PIPELINE,
                           "a job has two inputs at most, so a pipeline has one add or mul");
        note_step(pipeline, step);
        if (__builtin_popcount(pipeline->kernel_steps) > (int)PIPELINE_KERNELS_MAX)
            return failure(error, STATUS_LIMIT, "the pipeline has more than %u kernel steps",
                           PIPELINE_KERNELS_MAX);
    }
    return STATUS_OK;
}

enum status pipeline_parse(struct pipeline *pipeline, const char *text, struct error *error)
{
    char copy[PIPELINE_TEXT_MAX + 1];
    size_t length = strlen(text);

    *pipeline = (struct pipeline){.streams = true};
    if (length > PIPELINE_TEXT_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline is %zu bytes long, and the limit is %u",
                       length, PIPELINE_TEXT_MAX);
    if (text[strspn(text, SPACES)] == '\0')
        return failure(error, STATUS_BAD_PIPELINE, "the pipeline is empty; the steps are %s",
                       step_list + 2);
    memcpy(copy, text, length + 1);

    enum status status = parse_steps(pipeline, copy, error);
    if (status)
        pipeline_clear(pipeline);
    return status;
}

enum status pipeline_fuse(struct pipeline *pipeline, struct error *error)
{
    pipeline->kernel_steps = 0;
    pipeline->op_bytes = 0;
    for (unsigned i = 0; i < pipeline->step_count; note_step(pipeline, &pipeline->steps[i++])) {
        struct step *steps = &pipeline->steps[i];
        const unsigned length = fused_length(steps, pipeline->step_count - i);

        if (length == 0)
            continue;
        void *parameters = calloc(1, step_fused.parameters_size);
        if (!parameters)
            return failure_memory(error);
        fused_gather(parameters, steps, length);
        for (unsigned part = 0; part < length; part++)
            free(steps[part].parameters);
        steps[0] = (struct step){STEP_fused, &step_fused, parameters};
        memmove(steps + 1, steps + length, (pipeline->step_count - i - length) * sizeof *steps);
        pipeline->step_count -= length - 1;
    }
    return STATUS_OK;
}

void pipeline_clear(struct pipeline *pipeline)
{
    while (pipeline->step_count)
        free(pipeline->steps[--pipeline->step_count].parameters);
}

enum status pipeline_shapes(const struct pipeline *pipeline,
                            struct shape shapes[PIPELINE_STEPS_MAX + 1], struct error *error)
{
    enum status status = STATUS_OK;

    for (unsigned i = 0; i < pipeline->step_count && status == STATUS_OK; i++) {
        const struct step *step = &pipeline->steps[i];

        status = step->kind->shape(step->parameters, &shapes[i], &shapes[i + 1], error);
    }
    return status;
}
