/* Streams inputs through the daemon, one after another, with several items in flight. */
#ifndef CLIENT_CLI_COMMANDS_RUN_STREAM_H
#define CLIENT_CLI_COMMANDS_RUN_STREAM_H

#include "client/cli/commands/kernel_file.h"
#include "client/cli/commands/run_pipeline.h"
#include "client/cli/errors.h"
#include "client/cli/formats/sink.h"

#include <cubatch.h>

struct stream_settings {
    const char *socket;
    const char *pipeline;
    struct parameter_list parameters;
    struct pipeline_outline outline;
    struct kernel_file code; /* This is the code for the pipeline's kernel steps. */
    struct input_settings input;
    enum sink_kind output_kind;
    int matrix; /* Each of these two is -1 to use the input's own. */
    int range;
    int priority;
    /* The items in flight may use this much memory, but one item is always allowed. */
    uint64_t window_bytes;
};

/* One thread's connection to the daemon. A struct of zeros has not connected yet. */
struct stream_client {
    bool is_first; /* Only the first connection prints the compiler's messages. */
    cubatch *gpu;
    cubatch_pipeline *pipeline;
    void *region;
    uint64_t region_bytes;
};

/* Connects and opens the pipeline, unless that is done already. Returns a cubatch status. */
int stream_client_connect(struct stream_client *client, const struct stream_settings *settings);
void stream_client_close(struct stream_client *client);

/* Runs one input. `paths` has a path for each input of the pipeline, and `outputs` has one for each
 * array that it makes. */
bool stream_client_run(struct stream_client *client, const struct stream_settings *settings,
                       char *const *paths, char *const *outputs, struct problem *problem);

#endif
