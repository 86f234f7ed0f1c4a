/* One job of an input that is being streamed: its slot in the region, and how it is read, submitted
 * and delivered. */
#ifndef CLIENT_CLI_COMMANDS_RUN_JOB_H
#define CLIENT_CLI_COMMANDS_RUN_JOB_H

#include "client/cli/commands/run_client.h"

#define WINDOW_MAX 8U

/* A job that has been read and not yet delivered. This has all that is needed to submit it again.
 */
struct pending_job {
    uint64_t number;
    uint64_t first_item;
    uint32_t items;
    uint32_t flags;
    uint64_t size;
    struct ticket ticket;
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX]; /* Only a job with several results asks. */
};

/* Where one of the pipeline's results goes. */
struct stream_output {
    struct cubatch_layout shape; /* This is for one item, or for a piece of full size. */
    uint64_t offset;             /* in a slot */
    uint64_t room;
    struct sink *sink; /* This is NULL for a record. */
};

/* One input that is being streamed. The region has `window` slots, and job n uses slot n % window.
 * A slot holds the job's input, its outputs, and any second input. */
struct stream {
    struct client *client;
    const struct stream_settings *settings;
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
    struct pending_job pending[WINDOW_MAX];
    int status; /* If the daemon has failed the input, this is its cubatch status. */
};

/* Gives the parts of a job that are the same for all of the input's items. For a photo, the format
 * and size are its picture's. Returns a cubatch status. */
int job_fill_common(const struct stream *stream, struct cubatch_job *job);

/* Returns the parts of a job's extension that describe an item of `size` bytes. Unless its axes
 * matter, an array is given as one run of `length` elements, so it may have any rank, and go in
 * pieces. */
struct cubatch_extension job_describe_item(const struct stream *stream, uint64_t size,
                                           uint64_t *length);

struct pending_job *job_at(struct stream *stream, uint64_t number);
uint8_t *job_slot(const struct stream *stream, uint64_t number);

/* Reads the job with this number into its slot. `got` is false at the end of the input. */
bool job_read(struct stream *stream, uint64_t number, bool *got, struct problem *problem);

/* Call this for the first job, to warn if the user probably did not mean its bytes. */
void job_warn_of_misreading(const struct stream *stream, const struct pending_job *job);

void job_submit(const struct stream *stream, struct pending_job *job);

/* Prints and writes the results of a job that has succeeded. The records of an item that goes in
 * pieces are left out: print those from its last piece, with job_print_records. */
bool job_deliver(const struct stream *stream, const struct pending_job *job,
                 struct problem *problem);
bool job_print_records(const struct stream *stream, const struct pending_job *job,
                       struct problem *problem);

#endif
