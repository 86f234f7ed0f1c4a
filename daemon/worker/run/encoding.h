/* The step `encode`, between a job and the engine that runs it. The engine writes the file to the
 * job's output itself, so the file needs no scratch and only its real bytes are copied. */
#ifndef DAEMON_WORKER_RUN_ENCODING_H
#define DAEMON_WORKER_RUN_ENCODING_H

#include "daemon/worker/run/job.h"

/* The picture that the job's next phase encodes, or NULL if that phase does anything else. */
const struct shape *encoding_picture(const struct job *job);

/* Call these before and after the engine runs that phase. */
struct engine_encoding encoding_begin(struct job *job);
void encoding_end(struct job *job, const struct engine_encoding *encoding);

#endif
