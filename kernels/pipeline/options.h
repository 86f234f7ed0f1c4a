/* Reads the value of one option, as its row in the step's table describes it. */
#ifndef KERNELS_PIPELINE_OPTIONS_H
#define KERNELS_PIPELINE_OPTIONS_H

#include "kernels/steps/step.h"

#define SPACES " \t\r\n"

/* Cuts the spaces from both ends of `text`, in place. */
char *trim(char *text);

/* `text` is trimmed. A name or a list of points refers to it. An error quotes the text, and has the
 * status STATUS_BAD_PIPELINE. */
enum status option_parse(const struct option_spec *spec, const char *text,
                         struct option_value *value, struct error *error);

/* Checks the name of a label or a parameter. `what` says which it is. */
enum status check_identifier(const char *what, const char *name, struct error *error);

#endif
