/* Streams inputs through the daemon, one after another, with several items in flight. */
#ifndef CLIENT_CLI_COMMANDS_RUN_STREAM_H
#define CLIENT_CLI_COMMANDS_RUN_STREAM_H

#include "client/cli/commands/kernel_file.h"
#include "client/cli/errors.h"
#include "client/cli/formats/sink.h"

#include <cubatch.h>

struct stream_settings {
    const char *socket;
    const char *pipeline;
    struct code code; /* of its kernel steps */
    struct input_settings input;
    enum sink_kind output_kind;
    size_t inputs; /* of the pipeline */
    int matrix;    /* -1 for the input's own */
    int range;
    int priority;
    uint64_t window_bytes; /* for the items in flight; one item is always allowed */
};

/* One thread's connection. Zero is one that has not connected. */
struct streamer {
    bool is_first; /* and so shows what the compiler says */
    cubatch *gpu;
    cubatch_pipeline *pipeline;
    void *region;
    uint64_t region_bytes;
};

/* Connects unless it has. Returns a cubatch status. */
int streamer_connect(struct streamer *streamer, const struct stream_settings *settings);
void streamer_close(struct streamer *streamer);

/* `paths` has as many as the pipeline has inputs. `output` is NULL for a pipeline that ends in a
 * record. */
bool streamer_run(struct streamer *streamer, const struct stream_settings *settings,
                  char *const *paths, const char *output, struct problem *problem);

#endif
