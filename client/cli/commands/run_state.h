/* What is known about one input of `cubatch run` while it is being streamed. */
#ifndef CLIENT_CLI_COMMANDS_RUN_STATE_H
#define CLIENT_CLI_COMMANDS_RUN_STATE_H

#include "client/cli/commands/run_client.h"
#include "client/cli/commands/run_task.h"

#define WINDOW_MAX 8U

/* A job that has been read and not yet delivered. This has all that is needed to submit it again.
 */
struct pending_job {
    uint64_t number;
    uint64_t first_item;
    uint32_t items;
    uint32_t flags;
    uint64_t size;
    double time; /* These two are for a frame that the command has decoded. */
    bool is_damaged;
    struct ticket ticket;
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX]; /* Only a job with several results asks. */
};

/* Where one of the pipeline's results goes. */
struct stream_output {
    struct cubatch_layout shape; /* This is for one item, or for a piece of full size. */
    uint64_t offset;             /* in a slot */
    uint64_t room;
    bool has_sink;
    struct sink sink;
};

/* One input that is being streamed. The region has `window` slots, and job n uses slot n % window.
 * A slot holds the job's input, its outputs, and any second input. */
struct stream {
    struct client *client;
    const struct stream_settings *settings;
    const struct task *task;
    struct input input;
    struct input second;
    bool has_second;
    bool has_records;
    struct record_printer printer;
    uint32_t stack_max; /* This is 0 unless the jobs are stacks. */
    struct stream_output outputs[CUBATCH_RESULTS_MAX];
    uint64_t second_offset;
    uint64_t slot_bytes;
    uint64_t window;
    uint64_t first_job; /* The pipeline's state starts afresh at this job. */
    struct pending_job pending[WINDOW_MAX];
    int status;        /* If the daemon has failed the input, this is its cubatch status. */
    bool input_failed; /* The failure was in reading, and all that was read has been delivered. */

    /* These go on across the drops of an input that is followed. */
    uint64_t first_frame; /* This is the number of the first frame since the last drop. */
    uint64_t next_frame;
    bool is_down; /* A drop has been reported, and no frame has come since. */
    bool has_reported_damage;
};

#endif
