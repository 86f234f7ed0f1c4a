/* Checks the input of a job whose pipeline decodes, and learns what picture it will be. */
#ifndef DAEMON_WORKER_RUN_IMAGE_FILE_H
#define DAEMON_WORKER_RUN_IMAGE_FILE_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/job.h"
#include "proto/extension.h"

/* Sets the job's input, header, plan and length. */
enum status image_file_prepare(struct job *job, const struct ring_job *entry,
                               const struct extension *extension,
                               const struct resource_table *resources, struct error *error);

#endif
