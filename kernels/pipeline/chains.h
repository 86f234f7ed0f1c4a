/* The chains of a pipeline's text, while it is being parsed. */
#ifndef KERNELS_PIPELINE_CHAINS_H
#define KERNELS_PIPELINE_CHAINS_H

#include "kernels/pipeline/pipeline.h"

#include <string.h>

struct chain {
    const char *text;
    const char *start;    /* the label before it, or NULL if it reads the job's input */
    const char *label;    /* the label after it, or NULL */
    struct chain *source; /* the chain that has its start as a label */
    bool is_source;       /* Some chain starts from it. */
    unsigned first_step;  /* in the parser's steps */
    unsigned step_count;
    bool is_placed; /* Its steps are in the pipeline, and the next two members are set. */
    uint8_t value;  /* what it makes */
    uint32_t gates; /* that must be open for it to make that */
};

struct parser {
    struct pipeline *pipeline;
    struct step steps[PIPELINE_STEPS_MAX]; /* in the order of the text */
    unsigned step_count;
    struct chain chains[PIPELINE_STEPS_MAX + 1];
    unsigned chain_count;
};

static inline const struct step_kind *last_kind(const struct parser *parser,
                                                const struct chain *chain)
{
    return parser->steps[chain->first_step + chain->step_count - 1].kind;
}

static inline struct chain *find_label(struct parser *parser, const char *label)
{
    for (struct chain *chain = parser->chains; chain < parser->chains + parser->chain_count;
         chain++)
        if (chain->label && strcmp(chain->label, label) == 0)
            return chain;
    return NULL;
}

#endif
