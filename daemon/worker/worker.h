/* The worker: the process that owns the device. One thread reads the rings and schedules batches.
 *
 * Its folders are layers, and each uses only those before it: memory, run, schedule and intake.
 */
#ifndef DAEMON_WORKER_WORKER_H
#define DAEMON_WORKER_WORKER_H

int worker_main(void);

#endif
