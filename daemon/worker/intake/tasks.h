/* Deals with the tasks that the blocking thread has finished, and answers whoever waits for them.
 */
#ifndef DAEMON_WORKER_INTAKE_TASKS_H
#define DAEMON_WORKER_INTAKE_TASKS_H

#include "daemon/worker/intake/client.h"

/* A failure means that the device is lost. */
enum status tasks_collect(struct intake *intake, struct error *error);

/* Counts off one thing that the client awaits. After the last, its jobs run. */
void tasks_count_arrival(struct client *client);

#endif
