/* The messages that build the worker's copy of a session, and keep it up to date.
 *
 * A new worker is sent MESSAGE_ATTACH, one message for each resource, and MESSAGE_RESUME. After
 * that it is sent each change.
 */
#ifndef DAEMON_SUPERVISOR_SESSION_SESSION_MESSAGES_H
#define DAEMON_SUPERVISOR_SESSION_SESSION_MESSAGES_H

#include "daemon/supervisor/session/session.h"

/* Makes the next message, or returns false if the worker has been sent everything. The session
 * still owns `fds`. If the message cannot be sent yet, a later call makes it again. */
bool session_next_message(struct session *session, struct message *message, struct wire_fds *fds);

/* Records that the message from session_next_message has been sent. */
void session_message_sent(struct session *session);

#endif
