#include "daemon/worker/intake/notify.h"

#include "daemon/log.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void notify_send(struct message *message, const struct error *error)
{
    if (error) {
        message->status = error->status;
        message_set_text(message, error->message);
    }
    /* The worker notices a supervisor that has gone when it next reads. A supervisor that missed a
     * reply would wait for ever, so a new worker is then the better outcome. */
    if (channel_send(CHANNEL_FD, message, NULL, 0) < 0 && errno != EPIPE && errno != ECONNRESET) {
        log_line("the worker cannot answer the supervisor: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
}

void notify(enum message_type type, uint64_t session, const struct error *error)
{
    notify_send(&(struct message){.type = type, .session = session}, error);
}
