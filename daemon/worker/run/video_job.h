/* Checks a video's job: its packet, before the job is taken, and then its frame. */
#ifndef DAEMON_WORKER_RUN_VIDEO_JOB_H
#define DAEMON_WORKER_RUN_VIDEO_JOB_H

#include "daemon/worker/run/bind.h"
#include "daemon/worker/run/job.h"
#include "proto/extension.h"

/* Gives the video the packet of the job at that position, for which video_wants_packet holds. If
 * the job is bad, the next call reports that. */
void video_job_offer(struct video *video, const struct ring_job *shared, uint64_t position,
                     const struct resource_table *resources);

/* Makes the job's frame its input, and finds its plan. It fails with STATUS_NO_FRAME if there is no
 * frame, or no room for its results. */
enum status video_job_prepare(struct job *job, const struct ring_job *entry,
                              const struct extension *extension,
                              const struct resource_table *resources, struct error *error);

#endif
