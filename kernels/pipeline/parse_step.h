/* Parses the text of one step: name[=argument[:argument|:key=value]...]. */
#ifndef KERNELS_PIPELINE_PARSE_STEP_H
#define KERNELS_PIPELINE_PARSE_STEP_H

#include "kernels/pipeline/pipeline.h"

/* The names of the steps are too many for one message. */
#define STEPS_HINT "; `cubatch steps` lists the steps"

/* `text` is a part of the pipeline's own, and is cut up. The step's options and any new parameters
 * are added to the pipeline. */
enum status step_parse(struct pipeline *pipeline, char *text, struct step *step,
                       struct error *error);

/* For messages. Columns count bytes from 1. */
static inline size_t column_of(const struct pipeline *pipeline, const char *part)
{
    return (size_t)(part - pipeline->text) + 1;
}

#endif
