/* The worker's side of the channel: does what the supervisor's messages ask. */
#ifndef DAEMON_WORKER_INTAKE_CONTROL_H
#define DAEMON_WORKER_INTAKE_CONTROL_H

#include "daemon/worker/intake/client.h"

/* The end of the channel detaches every client and stops the worker. */
void control_read(struct worker *worker);

/* Deals with the chores that the helper has finished. */
void control_collect_tasks(struct worker *worker);

/* Removes the handle that a client waits to give up, if its time has come. */
void control_finish_removal(struct client *client);

/* Destroys a detaching client if it has nothing left. */
void control_finish_detach(struct client *client);

/* Stops a client, and asks the supervisor to close its connection. */
void control_report_broken(struct client *client, const struct error *error);

#endif
