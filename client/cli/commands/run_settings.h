/* What all the inputs of `cubatch run` have in common. None of it changes once threads run. */
#ifndef CLIENT_CLI_COMMANDS_RUN_SETTINGS_H
#define CLIENT_CLI_COMMANDS_RUN_SETTINGS_H

#include "client/cli/commands/kernel_file.h"
#include "client/cli/commands/run_limits.h"
#include "client/cli/commands/run_models.h"
#include "client/cli/commands/run_pipeline.h"
#include "client/cli/formats/sink.h"

#define WAIT_MS_DEFAULT 30000U
#define TIMEOUT_MS_DEFAULT 10000U

struct frame_names;

struct stream_settings {
    const char *socket;
    const char *pipeline;
    /* These are the same text with `decode` added, or NULL if it has that. The index is a photo's
     * `needs_rgb`. */
    char *photo_pipelines[2];
    struct parameter_list parameters;
    bool has_seed;
    uint64_t seed;
    struct pipeline_outline outline;
    struct kernel_file code; /* This is the code for the pipeline's kernel steps. */
    struct model_files models;
    struct input_settings input;
    enum sink_kind output_kind;
    bool makes_folders;                    /* An output's folder is made if it does not exist. */
    const struct frame_names *frame_names; /* This is NULL unless -o has {frame}. */
    struct stack *stacks;  /* With --stack, there is one for each array. Otherwise this is NULL. */
    struct labels *labels; /* This is NULL without --labels. */
    int matrix;            /* Each of these two is -1 to use the input's own. */
    int range;
    int priority;
    uint32_t wait_ms;    /* A daemon that has stopped gets this long to come back. */
    uint32_t timeout_ms; /* A URL may be silent for this long. */
    bool follows;
    struct run_limits limits;
};

#endif
