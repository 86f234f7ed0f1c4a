#include "kernels/pipeline/gates.h"

#include "kernels/pipeline/parse_step.h"
#include "kernels/steps/array/when.h"

#include <assert.h>

static_assert(PIPELINE_STEPS_MAX <= 32, "each step has a bit in a set of gates");

static const char *label_of(const struct parser *parser, const struct step *when)
{
    return parser->pipeline->options[when->first_option + WHEN_RECORD].name;
}

/* The first word of such a record is 0 if it has no box. */
static bool makes_boxes(const struct step_kind *kind)
{
    const struct record_field *first = kind->spec->fields;

    return kind == &step_bbox ||
           (first && first->type == FIELD_ROWS && strcmp(first->name, "boxes") == 0);
}

static enum status check_label(struct parser *parser, const char *label, struct error *error)
{
    const struct chain *named = find_label(parser, label);
    const size_t column = column_of(parser->pipeline, label);

    if (!named)
        return failure(error, STATUS_BAD_PIPELINE,
                       "when, at column %zu: no chain ends with [%s]; write the label of a chain "
                       "that ends with boxes, detect or bbox, without its brackets",
                       column, label);
    if (!makes_boxes(last_kind(parser, named)))
        return failure(error, STATUS_BAD_PIPELINE,
                       "when, at column %zu: [%s] is made by %s, so it has no boxes; end that "
                       "chain with boxes, detect or bbox",
                       column, label, last_kind(parser, named)->spec->name);
    return STATUS_OK;
}

enum status gates_check_chain(struct parser *parser, const struct chain *chain, struct error *error)
{
    const struct step *steps = parser->steps + chain->first_step;
    bool makes_value = false;

    for (unsigned i = 0; i < chain->step_count; i++) {
        if (steps[i].kind != &step_when)
            makes_value = true;
        else if (check_label(parser, label_of(parser, &steps[i]), error))
            return error_status(error);
    }
    if (!makes_value && !chain->is_source)
        return failure(error, STATUS_BAD_PIPELINE,
                       "the chain at column %zu has only when, which makes no result: add a step "
                       "after it, such as convert=rgb or encode=jpeg",
                       column_of(parser->pipeline, chain->text));
    return STATUS_OK;
}

struct chain *gates_find_unplaced(struct parser *parser, const struct chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct step *step = &parser->steps[chain->first_step + i];
        struct chain *named =
            step->kind == &step_when ? find_label(parser, label_of(parser, step)) : NULL;

        if (named && !named->is_placed)
            return named;
    }
    return NULL;
}

enum status gates_apply(struct parser *parser, struct chain *chain, struct step *step,
                        struct error *error)
{
    struct pipeline *pipeline = parser->pipeline;

    if (step->kind == &step_when) {
        const struct chain *named = find_label(parser, label_of(parser, step));

        /* A record that is skipped has no boxes, so its own gates count too. */
        chain->gates |= named->gates | 1U << (named->value - VALUE_OF_STEP);
        pipeline->gates |= chain->gates;
        pipeline->results_vary = true;
        pipeline->streams = false;
        return STATUS_OK;
    }
    if (chain->gates && step->kind->state_bytes)
        return failure(error, STATUS_BAD_PIPELINE,
                       "%s must see every frame, so it cannot come after when: put it before when, "
                       "or in another chain",
                       step->kind->spec->name);
    step->gates = chain->gates;
    return STATUS_OK;
}
