/* One job of an input that is being streamed: its slot in the region, and how it is read, submitted
 * and delivered. */
#ifndef CLIENT_CLI_COMMANDS_RUN_JOB_H
#define CLIENT_CLI_COMMANDS_RUN_JOB_H

#include "client/cli/commands/run_state.h"

/* Gives the parts of a job that are the same for all of the input's items. For a photo, the format
 * and size are its picture's. Returns a cubatch status. */
int job_fill_common(const struct stream *stream, struct cubatch_job *job);

/* Returns the parts of a job's extension that describe an item of `size` bytes. Unless its axes
 * matter, an array is given as one run of `length` elements, so it may have any rank, and go in
 * pieces. */
struct cubatch_extension job_describe_item(const struct stream *stream, uint64_t size,
                                           uint64_t *length);

/* Returns the index with which an item of the input draws from --seed, or 0 without that flag. */
uint64_t job_seed_index(const struct stream *stream, uint64_t item);

struct pending_job *job_at(struct stream *stream, uint64_t number);
uint8_t *job_slot(const struct stream *stream, uint64_t number);

/* Reads the job with this number into its slot. `got` is false at the end of the input. */
bool job_read(struct stream *stream, uint64_t number, bool *got, struct problem *problem);

/* Call this for the first job, to warn if the user probably did not mean its bytes. */
void job_warn_of_misreading(const struct stream *stream, const struct pending_job *job);

void job_submit(const struct stream *stream, struct pending_job *job);

/* Prints and writes the results of a job that has succeeded. The records of an item that goes in
 * pieces are left out: print those from its last piece, with job_print_records. */
bool job_deliver(struct stream *stream, const struct pending_job *job, struct problem *problem);
bool job_print_records(const struct stream *stream, const struct pending_job *job,
                       struct problem *problem);

#endif
