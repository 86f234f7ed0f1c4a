#include "daemon/worker/intake/videos.h"

#include "daemon/worker/run/video_job.h"

/* A ring is searched for packets as far as this many jobs. */
#define READ_AHEAD_MAX 256U

static struct video *video_of(const struct ring_end *ring, const struct resource_table *resources,
                              uint32_t slot)
{
    const struct ring_job *shared = &ring->shared.jobs[slot];
    const struct open_pipeline *open = handle_find(&resources->pipelines, shared->pipeline);

    return open ? open->video : NULL;
}

static bool is_ready(struct video *video, const struct resource_table *resources, uint32_t slot,
                     uint64_t position)
{
    if (video_wants_packet(video, position, true))
        video_job_offer(video, &video->ring->shared.jobs[slot], position, resources);
    return video_is_ready(video, position);
}

bool videos_hold_back(struct ring_end *ring, const struct resource_table *resources, uint32_t slot)
{
    struct video *video = video_of(ring, resources, slot);

    return ring->resumed_count ||
           (video && !is_ready(video, resources, slot, journal_read(&ring->journal->taken)));
}

/* A video that declines one packet declines the later ones too, so they stay in order. */
void videos_read_ahead(struct ring_end *ring, const struct resource_table *resources,
                       uint64_t waiting)
{
    const struct ring_queue *queue = &ring->shared.submitted;
    const uint64_t head = journal_read(&ring->journal->taken);

    for (uint64_t position = head; position < head + min_u64(waiting, READ_AHEAD_MAX); position++) {
        const uint32_t slot = ring_queue_get(queue, position) & queue->mask;
        struct video *video = video_of(ring, resources, slot);

        if (video && video_wants_packet(video, position, false))
            video_job_offer(video, &ring->shared.jobs[slot], position, resources);
    }
}

bool videos_keep_resumed(struct ring_end *ring, const struct resource_table *resources,
                         struct journal_job job)
{
    struct video *video = video_of(ring, resources, job.slot);

    if (!video || video->has_resumed_job)
        return false;
    video->has_resumed_job = true;
    video->resumed_job = job;
    ring->resumed_count++;
    return true;
}

bool videos_take_resumed(struct ring_end *ring, const struct resource_table *resources,
                         struct journal_job *job)
{
    list_for_each (node, &ring->videos) {
        struct video *video = container_of(node, struct video, ring_link);

        *job = video->resumed_job;
        if (video->has_resumed_job && is_ready(video, resources, job->slot, job->position)) {
            video->has_resumed_job = false;
            ring->resumed_count--;
            return true;
        }
    }
    return false;
}
