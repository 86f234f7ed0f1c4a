/* With --follow, a named pipe or a URL that ends or fails is opened again until the run stops. */
#ifndef CLIENT_CLI_COMMANDS_RUN_FOLLOW_H
#define CLIENT_CLI_COMMANDS_RUN_FOLLOW_H

#include "client/cli/commands/run_state.h"

/* Start with zeros. */
struct follower {
    unsigned delay_ms;
    struct problem reported; /* The same reason is not printed twice in a row. */
};

/* Returns whether the path is a pipe that another writer could open. */
bool follow_is_named_pipe(const char *path);

/* Waits until a named pipe has data. `fd` is -1, or the pipe if it is open already. It is replaced
 * if the path comes to name another pipe, and is -1 if that cannot be opened. */
void follow_wait_for_writer(const char *path, int *fd);

/* Returns whether the stream's failure may pass by itself. */
bool follow_may_retry(const struct stream *stream);

/* Reports that the stream has dropped, and waits before the next try. `reason` is NULL if it has
 * simply ended. Returns false if the run is stopping. */
bool follow_note_drop(struct follower *follower, struct stream *stream, const char *reason);

#endif
