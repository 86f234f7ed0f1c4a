/* What `cubatch run` learns about its pipeline from the daemon, before it reads any input. */
#ifndef CLIENT_CLI_COMMANDS_RUN_PIPELINE_H
#define CLIENT_CLI_COMMANDS_RUN_PIPELINE_H

#include "client/cli/errors.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/records.h"

#include <cubatch.h>

#define PARAMETERS_MAX 32U

/* The values from --set. They point into the command line. */
struct parameter_list {
    struct cubatch_parameter values[PARAMETERS_MAX];
    uint32_t count;
};

struct pipeline_outline {
    struct result_kind results[CUBATCH_RESULTS_MAX];
    size_t result_count;
    size_t array_count; /* The other results are records. */
    size_t inputs;
    bool daemon_has_stacks;
    /* This is a step that reads the input as bytes whatever its type, or NULL if there is none. */
    const char *byte_reader;
    bool results_vary; /* An item's results may be null, or have sizes of their own. */
    bool only_kernels_read;
    bool has_index; /* A record has a field that --labels can name. */
};

/* `text` is NAME=VALUE, and is changed in place. */
bool parameters_add(struct parameter_list *parameters, char *text, struct problem *problem);

enum examination {
    EXAMINATION_PASSED,
    EXAMINATION_FAILED,  /* The parameters or the labels do not suit the pipeline. */
    EXAMINATION_CUT_OFF, /* The connection was lost. */
};

/* Fills in the outline, and what `input` says about the pipeline. */
enum examination pipeline_examine(cubatch *gpu, cubatch_pipeline *pipeline,
                                  const struct parameter_list *parameters,
                                  struct pipeline_outline *outline, struct input_settings *input,
                                  struct problem *problem);

/* Prints why the daemon has refused a text. If the message names a column, the line of the text
 * follows, with a caret under that place. */
void pipeline_print_refusal(const char *text, const char *message);

#endif
