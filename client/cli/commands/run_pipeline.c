#include "client/cli/commands/run_pipeline.h"

#include "client/cli/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Of a longer line, only this many bytes are shown on each side of the caret. */
#define CONTEXT_BYTES 500

static const struct cubatch_parameter *find_parameter(const struct parameter_list *parameters,
                                                      const char *name)
{
    for (uint32_t i = 0; i < parameters->count; i++)
        if (strcmp(parameters->values[i].name, name) == 0)
            return &parameters->values[i];
    return NULL;
}

bool parameters_add(struct parameter_list *parameters, char *text, struct problem *problem)
{
    char *value = strchr(text, '=');

    if (!value || value == text)
        return fail(problem, "--set takes NAME=VALUE, such as box=10,20,200,100, not %s", text);
    *value++ = '\0';
    if (find_parameter(parameters, text))
        return fail(problem, "--set gives %s twice: keep one", text);
    if (parameters->count == PARAMETERS_MAX)
        return fail(problem,
                    "--set is given more than %u times, and no pipeline has that many parameters",
                    PARAMETERS_MAX);
    /* The library takes a list of numbers with slashes between them. */
    for (char *comma = value; (comma = strchr(comma, ','));)
        *comma = '/';
    parameters->values[parameters->count++] = (struct cubatch_parameter){text, value};
    return true;
}

static bool names_index(const cJSON *fields)
{
    const cJSON *each = NULL;

    cJSON_ArrayForEach(each, fields)
    {
        if (strcmp(field_text(each, "name"), "index") == 0)
            return true;
    }
    return false;
}

/* Looks at a record's own fields, and at those of its rows. */
static bool has_index(const cJSON *fields)
{
    const cJSON *each = NULL;

    cJSON_ArrayForEach(each, fields)
    {
        if (names_index(field(each, NULL, "columns")))
            return true;
    }
    return names_index(fields);
}

static bool read_results(const cJSON *details, struct pipeline_outline *outline,
                         struct problem *problem)
{
    const cJSON *result = NULL;

    cJSON_ArrayForEach(result, field(details, NULL, "results"))
    {
        struct result_kind *kind = &outline->results[outline->result_count++];

        (void)snprintf(kind->label, sizeof kind->label, "%s",
                       field(result, NULL, "name") ? field_text(result, "name") : "");
        (void)snprintf(kind->step, sizeof kind->step, "%s", field_text(result, "step"));
        kind->is_record = field(result, NULL, "fields");
        kind->is_nullable = cJSON_IsTrue(field(result, NULL, "nullable"));
        outline->results_vary |=
            kind->is_nullable || cJSON_IsTrue(field(result, NULL, "variable_size"));
        outline->has_index |= has_index(field(result, NULL, "fields"));
        outline->array_count += !kind->is_record;
        if ((kind->is_record || kind->is_nullable) && record_line_has_key(kind->label))
            return fail(problem,
                        "a record cannot have the label [%s], because a line of output has a key "
                        "of that name already: choose another label",
                        kind->label);
    }
    return true;
}

/* A step that is not named here takes the values of an array, so it must be told their type. */
static void read_first_steps(const cJSON *details, struct pipeline_outline *outline,
                             struct input_settings *input)
{
    const cJSON *step = NULL;

    outline->only_kernels_read = true;
    input->only_models_read = input->has_model;
    cJSON_ArrayForEach(step, field(details, NULL, "first_steps"))
    {
        const char *name = cJSON_IsString(step) ? step->valuestring : "";
        const bool is_kernel = strcmp(name, "kernel") == 0;
        const char *byte_reader = strcmp(name, "stats") == 0       ? "stats"
                                  : strcmp(name, "histogram") == 0 ? "histogram"
                                                                   : NULL;

        outline->byte_reader = outline->byte_reader ? outline->byte_reader : byte_reader;
        outline->only_kernels_read &= is_kernel;
        input->only_models_read &= strcmp(name, "model") == 0;
        input->needs_type |= !byte_reader && !is_kernel;
        /* A kernel's result keeps the type, for the steps after it. */
        input->takes_type |= !byte_reader && outline->daemon_has_stacks;
    }
}

/* If one chain starts with `decode`, all that read the input do. */
static bool starts_with_decode(const cJSON *details)
{
    const char *name =
        cJSON_GetStringValue(cJSON_GetArrayItem(field(details, NULL, "first_steps"), 0));

    return name && strcmp(name, "decode") == 0;
}

/* The daemon checks the names too, but its messages cannot mention --set. */
static bool check_parameter_names(const cJSON *details, const struct parameter_list *parameters,
                                  struct problem *problem)
{
    bool is_used[PARAMETERS_MAX] = {false};
    const cJSON *wanted = NULL;
    const char *missing = NULL;
    char names[512] = "";

    cJSON_ArrayForEach(wanted, field(details, NULL, "params"))
    {
        const char *name = field_text(wanted, "name");
        const struct cubatch_parameter *given = find_parameter(parameters, name);

        (void)snprintf(names + strlen(names), sizeof names - strlen(names), "%s{%s}",
                       *names ? ", " : "", name);
        if (given)
            is_used[given - parameters->values] = true;
        else if (!missing)
            missing = name;
    }
    for (uint32_t i = 0; i < parameters->count; i++)
        if (!is_used[i])
            return fail(problem, "--set gives %s, but the pipeline has %s",
                        parameters->values[i].name,
                        *names ? names : "no parameter: write one as {name} in place of a value");
    return !missing || fail(problem, "the pipeline needs a value for {%s}: add --set %s=VALUE",
                            missing, missing);
}

/* Finds out what the pipeline does with plain data, by having the daemon describe small items. That
 * checks the parameters' values too. */
static enum examination probe(cubatch *gpu, cubatch_pipeline *pipeline,
                              const struct parameter_list *parameters,
                              struct pipeline_outline *outline, struct input_settings *input,
                              struct problem *problem)
{
    const struct cubatch_extension extension = {.parameters = parameters->values,
                                                .parameter_count = parameters->count};
    struct cubatch_job job = {
        .pipeline = pipeline, .input = {{.size = sizeof(float)}}, .extension = &extension};
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    struct cubatch_shape shape;
    size_t count = 0;

    if (input->decodes) {
        job.format = CUBATCH_GRAY;
        job.width = job.height = 2;
    }

    int status = cubatch_describe_results(gpu, NULL, &job, layouts, &count);
    outline->daemon_has_stacks = status != CUBATCH_UNSUPPORTED;
    if (!outline->daemon_has_stacks)
        status = cubatch_describe(gpu, NULL, &job, &shape);
    if (parameters->count && (status == CUBATCH_BAD_ARGUMENT || status == CUBATCH_BAD_REQUEST ||
                              status == CUBATCH_LIMIT)) {
        problem_format(problem, "%s", cubatch_last_error());
        return EXAMINATION_FAILED;
    }
    /* A model takes few shapes, so small items show nothing of what it does with others. */
    input->takes_bytes = !input->decodes && !input->has_model && status != CUBATCH_BAD_SHAPE;
    job.input[0].size = 1;
    if (input->takes_bytes)
        status = cubatch_describe(gpu, NULL, &job, &shape);
    input->needs_floats = input->takes_bytes && status == CUBATCH_BAD_SHAPE;
    if (input->has_model) {
        input->needs_axes = input->needs_whole = true;
    } else if (input->needs_axes && status != CUBATCH_DISCONNECTED) {
        job = (struct cubatch_job){.pipeline = pipeline,
                                   .format = CUBATCH_F32,
                                   .input = {{.size = sizeof(float)}},
                                   .extension = &extension};
        status = cubatch_describe(gpu, NULL, &job, &shape);
        input->needs_axes = status != CUBATCH_BAD_SHAPE;
        input->needs_whole |= input->needs_axes;
    }
    if (status != CUBATCH_DISCONNECTED)
        return EXAMINATION_PASSED;
    problem_format(problem, "%s", cubatch_last_error());
    return EXAMINATION_CUT_OFF;
}

enum examination pipeline_examine(cubatch *gpu, cubatch_pipeline *pipeline,
                                  const struct parameter_list *parameters,
                                  struct pipeline_outline *outline, struct input_settings *input,
                                  struct problem *problem)
{
    cJSON *details = cJSON_Parse(cubatch_pipeline_details(pipeline));
    enum examination outcome = EXAMINATION_FAILED;

    if (!details) {
        problem_format(problem, "out of memory");
        return outcome;
    }
    *outline = (struct pipeline_outline){.inputs = cubatch_pipeline_inputs(pipeline) == 2 ? 2 : 1};
    input->decodes = *input->codec || starts_with_decode(details);
    input->has_model = cJSON_GetArraySize(field(details, NULL, "models")) > 0;
    input->needs_axes = cJSON_IsTrue(field(details, NULL, "reads_axes"));
    if (read_results(details, outline, problem) &&
        check_parameter_names(details, parameters, problem))
        outcome = probe(gpu, pipeline, parameters, outline, input, problem);
    if (outcome == EXAMINATION_PASSED)
        read_first_steps(details, outline, input);
    cJSON_Delete(details);
    return outcome;
}

/* Returns where the message says "column ", outside the quotes round the user's own text. */
static const char *find_column(const char *message)
{
    for (bool quoted = false; *message; message++) {
        quoted ^= *message == '"';
        if (!quoted && strncmp(message, " column ", strlen(" column ")) == 0)
            return message + 1;
    }
    return NULL;
}

static int count_characters(const char *start, const char *end)
{
    int count = 0;

    /* In UTF-8, the bytes after a character's first start with the bits 10. */
    for (; start < end; start++)
        count += (*start & 0xC0) != 0x80;
    return count;
}

void pipeline_print_refusal(const char *text, const char *message)
{
    const char *mention = find_column(message);
    char *rest = NULL;
    /* The daemon counts bytes from the start of the whole text. */
    const unsigned long column = mention ? strtoul(mention + strlen("column "), &rest, 10) : 0;
    char shown[2 * CONTEXT_BYTES + 1];
    const char *line = text;
    unsigned line_number = 1;

    if (column == 0 || column > strlen(text) + 1) {
        print_error("%s", message);
        return;
    }

    const char *place = text + column - 1;
    for (const char *end; (end = memchr(line, '\n', (size_t)(place - line))); line = end + 1)
        line_number++;
    if (line_number > 1)
        print_error("%.*sline %u, column %d%s", (int)(mention - message), message, line_number,
                    count_characters(line, place) + 1, rest);
    else
        print_error("%s", message);
    line = place - line > CONTEXT_BYTES ? place - CONTEXT_BYTES : line;
    (void)snprintf(shown, sizeof shown, "%.*s", (int)strcspn(line, "\n"), line);
    for (char *space = shown; (space = strpbrk(space, "\t\r"));)
        *space = ' ';
    print_error("  %s", shown);
    print_error("  %*s", count_characters(line, place) + 1, "^");
}
