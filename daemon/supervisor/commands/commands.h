/* The table of the control protocol's commands. docs/protocol.md describes each of them. */
#ifndef DAEMON_SUPERVISOR_COMMANDS_COMMANDS_H
#define DAEMON_SUPERVISOR_COMMANDS_COMMANDS_H

#include "daemon/supervisor/commands/caller.h"

enum command_flag {
    /* The caller must have attached. The command is given an empty `reply.result`, which is sent
     * when the session's change has been made. */
    COMMAND_CHANGES_SESSION = 1,
    /* The command is still served while the daemon is stopping. */
    COMMAND_WORKS_IN_DRAIN = 2,
    /* The caller need not have attached, even though the command changes a session. */
    COMMAND_WORKS_WITHOUT_RING = 4,
    /* The command is served even on a connection that is over a limit. */
    COMMAND_WORKS_FOR_GUEST = 8,
};

struct command {
    const char *name;
    /* If this succeeds, it has replied or has arranged to reply later. If it fails, it has not
     * replied, and the error becomes the reply. pipeline_models.h has the one exception. */
    enum status (*call)(struct caller *caller, const cJSON *request, struct error *error);
    unsigned flags;
    const char *keys[20]; /* A request may have these besides "id" and "cmd". NULL ends the list. */
};

/* Returns NULL if no command has this name. */
const struct command *command_find(const char *name);

#endif
