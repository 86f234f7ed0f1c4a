/* The pipes that `cubatch run` has not begun to read. Until its first byte comes, a pipe takes one
 * descriptor, and no thread or connection. */
#ifndef CLIENT_CLI_COMMANDS_RUN_PIPES_H
#define CLIENT_CLI_COMMANDS_RUN_PIPES_H

#include "client/cli/commands/run_stream.h"

#include <poll.h>

/* The tasks from `taken` up to `opened` are being watched, and those after them are not open. */
struct pipe_set {
    struct task *tasks;
    struct pollfd *polled;
    size_t taken;
    size_t opened;
    size_t count;
    size_t watched_max;
};

/* Returns false if memory runs out. Call pipes_close whether or not this succeeds. */
bool pipes_init(struct pipe_set *pipes, size_t capacity);
void pipes_add(struct pipe_set *pipes, const struct task *task);
void pipes_close(struct pipe_set *pipes);

/* Waits until a pipe has data, has ended or has an error, and takes it out of the set. Returns
 * false if none is left, or the run is stopping. */
bool pipes_take(struct pipe_set *pipes, struct task *task);

#endif
