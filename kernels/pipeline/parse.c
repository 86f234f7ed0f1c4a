/* Parses a pipeline: chains of steps, with ";" between the chains and labels round them. */
#include "kernels/pipeline/gates.h"
#include "kernels/pipeline/options.h"
#include "kernels/pipeline/parse_step.h"
#include "kernels/steps/model/model.h"
#include "kernels/steps/user/kernel.h"
#include "proto/ring.h"

#include <stdlib.h>
#include <string.h>

/* `open` and `close` are at its brackets. */
static enum status cut_label(const struct parser *parser, char *open, char *close,
                             const char **label, struct error *error)
{
    *open = *close = '\0';
    *label = trim(open + 1);
    if (check_identifier("label", *label, error))
        return failure(error, STATUS_BAD_PIPELINE, "at column %zu: %s",
                       column_of(parser->pipeline, *label), error->message);
    return STATUS_OK;
}

/* Leaves `*text` with the chain's steps alone. */
static enum status cut_labels(const struct parser *parser, struct chain *chain, char **text,
                              struct error *error)
{
    char *close = **text == '[' ? strchr(*text, ']') : NULL;

    if (close && cut_label(parser, *text, close, &chain->start, error))
        return error_status(error);
    *text = close ? close + 1 : *text;

    char *open = strrchr(*text, '[');
    close = open ? strchr(open, ']') : NULL;
    if (close && !close[1] && cut_label(parser, open, close, &chain->label, error))
        return error_status(error);

    const char *stray = strpbrk(*text, "[]");
    if (stray)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the bracket at column %zu is out of place: a chain may have one [label] "
                       "before it and one after it, and ; separates chains",
                       column_of(parser->pipeline, stray));
    return STATUS_OK;
}

static enum status parse_chain(struct parser *parser, char *text, struct error *error)
{
    struct chain *chain = &parser->chains[parser->chain_count++];

    *chain = (struct chain){.text = text, .first_step = parser->step_count};
    if (cut_labels(parser, chain, &text, error))
        return error_status(error);
    for (; text; chain->step_count++) {
        if (parser->step_count == PIPELINE_STEPS_MAX)
            return failure(error, STATUS_LIMIT, "the pipeline has more than %u steps",
                           PIPELINE_STEPS_MAX);
        if (step_parse(parser->pipeline, strsep(&text, ","), &parser->steps[parser->step_count++],
                       error))
            return error_status(error);
        if (chain->step_count && last_kind(parser, chain)->partial_words)
            return failure(error, STATUS_BAD_PIPELINE, "%s makes a record, so it must come last",
                           last_kind(parser, chain)->spec->name);
    }
    return STATUS_OK;
}

static enum status link_chain(struct parser *parser, struct chain *chain, struct error *error)
{
    if (chain->label && find_label(parser, chain->label) != chain)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the label [%s] at column %zu names an earlier chain too", chain->label,
                       column_of(parser->pipeline, chain->label));
    if (!chain->start)
        return STATUS_OK;
    chain->source = find_label(parser, chain->start);
    if (!chain->source)
        return failure(error, STATUS_BAD_PIPELINE,
                       "unknown label [%s] at column %zu: no chain ends with it", chain->start,
                       column_of(parser->pipeline, chain->start));
    if (last_kind(parser, chain->source)->partial_words)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the label [%s] at column %zu names a record, so no chain can start from it",
                       chain->start, column_of(parser->pipeline, chain->start));
    chain->source->is_source = true;
    return STATUS_OK;
}

static enum status add_model(struct pipeline *pipeline, struct step *step, struct error *error)
{
    const char *name = pipeline->options[step->first_option + MODEL_NAME].name;

    while (step->model < pipeline->model_count &&
           strcmp(pipeline->models[step->model].name, name) != 0)
        step->model++;
    if (step->model == PIPELINE_MODELS_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline has more than %u models",
                       PIPELINE_MODELS_MAX);
    pipeline->models[step->model].name = name;
    pipeline->model_count += step->model == pipeline->model_count;
    pipeline->model_steps++;
    return STATUS_OK;
}

static enum status add_step(struct pipeline *pipeline, struct step step, uint8_t input,
                            struct error *error)
{
    const struct step_kind *kind = step.kind;
    const bool decodes = kind->runs_on_engine && !kind->runs_model && !kind->encodes;

    if (kind->runs_model && add_model(pipeline, &step, error))
        return error_status(error);
    if (input >= VALUE_OF_STEP && pipeline->steps[input - VALUE_OF_STEP].kind->encodes)
        return failure(error, STATUS_BAD_PIPELINE,
                       "encode makes a file, which %s cannot read: put encode last in its chain, "
                       "and start no chain from it",
                       kind->spec->name);
    if (pipeline->takes_second && kind->takes_second)
        return failure(error, STATUS_BAD_PIPELINE,
                       "a job has two inputs at most, so a pipeline has one add or mul");
    if (kind == &step_decode_video && pipeline->video_step)
        return failure(error, STATUS_BAD_PIPELINE,
                       "a pipeline decodes one video: every chain with no [label] before it reads "
                       "the decoded frame, so leave out the second decode");
    if (kind == &step_decode_video)
        pipeline->video_step = pipeline->step_count + 1;
    if ((decodes || kind == &step_decode_video) && input != VALUE_INPUT)
        return failure(error, STATUS_BAD_PIPELINE,
                       "%s reads the job's file, so it must come first in its chain, with no "
                       "[label] before it",
                       kind->spec->name);
    if (input == VALUE_INPUT && pipeline->step_count && pipeline->decodes != decodes)
        return failure(error, STATUS_BAD_PIPELINE,
                       "one chain decodes the job's input and another does not: write "
                       "decode[picture]; and start the others from [picture]");
    pipeline->kernel_steps |= (uint32_t)kind->runs_user_code << pipeline->step_count;
    if (__builtin_popcount(pipeline->kernel_steps) > (int)PIPELINE_KERNELS_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline has more than %u kernel steps",
                       PIPELINE_KERNELS_MAX);
    pipeline->random_steps |= (uint32_t)kind->is_random << pipeline->step_count;
    pipeline->takes_second |= kind->takes_second;
    pipeline->makes_record |= kind->partial_words > 0;
    pipeline->keeps_state |= kind->state_bytes > 0;
    pipeline->decodes |= decodes;
    pipeline->uses_engine |= kind->runs_on_engine;
    pipeline->results_vary |= kind->encodes;
    pipeline->streams &= kind->streams;
    step.input = input;
    pipeline->steps[pipeline->step_count++] = step;
    return STATUS_OK;
}

static enum status place_chain(struct parser *parser, struct chain *chain, struct error *error)
{
    struct pipeline *pipeline = parser->pipeline;

    chain->is_placed = true;
    chain->value = chain->source ? chain->source->value : VALUE_INPUT;
    chain->gates = chain->source ? chain->source->gates : 0;
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct step step = parser->steps[chain->first_step + i];

        if (gates_apply(parser, chain, &step, error))
            return error_status(error);
        if (step.kind == &step_when)
            continue;
        if (add_step(pipeline, step, chain->value, error))
            return error_status(error);
        chain->value = (uint8_t)(VALUE_OF_STEP + pipeline->step_count - 1);
    }
    return STATUS_OK;
}

/* Finds a chain that must be placed before this one and has not been, or returns NULL. */
static struct chain *find_needed(struct parser *parser, const struct chain *chain)
{
    return chain->source && !chain->source->is_placed ? chain->source
                                                      : gates_find_unplaced(parser, chain);
}

/* Gives the pipeline its steps, with each chain after those that make its start and its gates. */
static enum status order_chains(struct parser *parser, struct error *error)
{
    for (struct chain *next = parser->chains; next < parser->chains + parser->chain_count;) {
        struct chain *chain = next;
        unsigned links = 0;

        if (next->is_placed) {
            next++;
            continue;
        }
        for (struct chain *needed; (needed = find_needed(parser, chain)); chain = needed) {
            const char *label = needed == chain->source ? chain->start : needed->label;

            if (++links > parser->chain_count)
                return failure(error, STATUS_BAD_PIPELINE,
                               "the chains form a cycle: [%s] at column %zu is made from itself",
                               label, column_of(parser->pipeline, label));
        }
        if (place_chain(parser, chain, error))
            return error_status(error);
    }
    return STATUS_OK;
}

static enum status list_results(const struct parser *parser, struct error *error)
{
    struct pipeline *pipeline = parser->pipeline;
    const struct chain *unnamed = NULL;
    const struct chain *unused = NULL;

    for (const struct chain *chain = parser->chains; chain < parser->chains + parser->chain_count;
         chain++) {
        if (chain->is_source)
            continue;
        if (pipeline->result_count == PIPELINE_RESULTS_MAX)
            return failure(error, STATUS_LIMIT, "the pipeline has more than %u results",
                           PIPELINE_RESULTS_MAX);
        pipeline->results[pipeline->result_count++] =
            (struct pipeline_result){chain->label, chain->value, chain->gates};
        unnamed = unnamed || chain->label ? unnamed : chain;
        unused = chain->label && !last_kind(parser, chain)->partial_words ? chain : unused;
    }
    if (!unnamed || pipeline->result_count == 1)
        return STATUS_OK;
    if (unused)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the chain at column %zu has no label, and [%s] is unused: start the chain "
                       "from it, or end the chain with a label to get both results",
                       column_of(pipeline, unnamed->text), unused->label);
    return failure(
        error, STATUS_BAD_PIPELINE,
        "the chain at column %zu has no label: with several results, each chain must end "
        "with a [label]",
        column_of(pipeline, unnamed->text));
}

/* A picture's size depends on the last step that was given a whole size, and on the steps after it.
 * Clients use this to size their outputs without asking for each job. */
static void find_shaping_parameters(struct pipeline *pipeline)
{
    uint32_t shaped_by[VALUES_MAX] = {0};
    uint32_t shaping = 0;

    for (unsigned i = 0; i < pipeline->step_count; i++) {
        const struct step *step = &pipeline->steps[i];
        const struct option_value *value = pipeline->options + step->first_option;
        uint32_t *bits = &shaped_by[VALUE_OF_STEP + i];

        *bits = step->kind->partial_words ? 0 : shaped_by[step->input];
        for (const struct option_spec *spec = step->kind->spec->options; spec->name;
             spec++, value++) {
            const bool is_size = spec->type == OPTION_SIZE || spec->type == OPTION_SIZE_OR_SIDE ||
                                 spec->type == OPTION_RECTANGLE;

            if ((is_size || (spec->flags & OPTION_TURNS)) && value->parameter)
                *bits |= 1U << (value->parameter - 1);
            else if (is_size && value->rectangle.height)
                *bits = 0;
        }
    }
    for (unsigned i = 0; i < pipeline->result_count; i++)
        shaping |= shaped_by[pipeline->results[i].value];
    for (unsigned i = 0; i < pipeline->parameter_count; i++)
        pipeline->parameters[i].shapes_results = shaping >> i & 1;
}

static enum status parse_chains(struct pipeline *pipeline, struct error *error)
{
    struct parser parser = {.pipeline = pipeline};

    /* The last chain may have a ";" after it too. */
    for (char *text = pipeline->text; text && text[strspn(text, SPACES)];)
        if (parse_chain(&parser, trim(strsep(&text, ";")), error))
            return error_status(error);
    if (parser.chain_count == 0)
        return failure(error, STATUS_BAD_PIPELINE, "the pipeline is empty" STEPS_HINT);
    for (unsigned i = 0; i < parser.chain_count; i++)
        if (link_chain(&parser, &parser.chains[i], error))
            return error_status(error);
    for (unsigned i = 0; i < parser.chain_count; i++)
        if (gates_check_chain(&parser, &parser.chains[i], error))
            return error_status(error);
    if (order_chains(&parser, error) || list_results(&parser, error))
        return error_status(error);
    for (unsigned i = 0; i < pipeline->result_count; i++)
        if (pipeline_result_kind(pipeline, i) == &step_decode_video)
            return failure(error, STATUS_BAD_PIPELINE,
                           "a video's frame is mostly YUV, which cannot be a result: add "
                           "convert=rgb or convert=gray after decode");
    find_shaping_parameters(pipeline);

    const struct record_field *fields = pipeline_result_kind(pipeline, 0)->spec->fields;
    pipeline->fits_ring_result =
        pipeline->result_count == 1 && fields && ring_result_holds(record_bytes(fields));
    return STATUS_OK;
}

enum status pipeline_parse(struct pipeline *pipeline, const char *text, struct error *error)
{
    const size_t length = strlen(text);

    *pipeline = (struct pipeline){.streams = true};
    if (length > PIPELINE_TEXT_MAX)
        return failure(error, STATUS_LIMIT, "the pipeline is %zu bytes long, and the limit is %u",
                       length, PIPELINE_TEXT_MAX);
    pipeline->text = malloc(length + 1);
    if (!pipeline->text)
        return failure_memory(error);
    memcpy(pipeline->text, text, length + 1);

    const enum status status = parse_chains(pipeline, error);
    if (status)
        pipeline_clear(pipeline);
    return status;
}

void pipeline_clear(struct pipeline *pipeline)
{
    free(pipeline->options);
    free(pipeline->text);
    *pipeline = (struct pipeline){0};
}

const char *pipeline_kernel_name(const struct pipeline *pipeline, const struct step *step)
{
    return pipeline->options[step->first_option + KERNEL_NAME].name;
}
