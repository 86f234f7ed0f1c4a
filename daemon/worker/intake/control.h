/* The worker's side of the channel. It does what the supervisor's messages ask. */
#ifndef DAEMON_WORKER_INTAKE_CONTROL_H
#define DAEMON_WORKER_INTAKE_CONTROL_H

#include "daemon/worker/intake/client.h"

/* The end of the channel detaches every client, and sets the intake's `stopping`. */
void control_read(struct intake *intake);

/* Removes the handles that clients wait to give up, if no job needs them any more. */
void control_finish_removals(struct intake *intake);

/* Destroys the detaching clients that have nothing left. */
void control_finish_detaches(struct intake *intake);

#endif
