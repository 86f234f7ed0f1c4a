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
    const struct ring_job *shared = &video->ring->shared.jobs[slot];

    if (video_wants_packet(video, position, true))
        video_job_offer(video, shared, position, resources);
    if (video_is_ready(video, position))
        return true;
    if (!video_waits_for_memory(video) || !*(const volatile uint8_t *)&shared->cancelled)
        return false;
    video_stop_waiting(video, position);
    return true;
}

bool videos_hold_back(struct ring_end *ring, const struct resource_table *resources, uint32_t slot)
{
    struct video *video = video_of(ring, resources, slot);

    return video && (video->has_parked_job ||
                     !is_ready(video, resources, slot, journal_read(&ring->journal->taken)));
}

static void park(struct video *video, struct journal_job job)
{
    video->has_parked_job = true;
    video->parked_job = job;
    video->ring->parked_count++;
}

bool videos_park_next(struct ring_end *ring, const struct resource_table *resources, uint32_t slot)
{
    struct video *video = video_of(ring, resources, slot);

    if (!video || video->has_parked_job || !video_waits_for_memory(video))
        return false;
    park(video, (struct journal_job){journal_read(&ring->journal->taken), slot, 0});
    journal_take(ring->journal, slot);
    return true;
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

bool videos_park(struct ring_end *ring, const struct resource_table *resources,
                 struct journal_job job)
{
    struct video *video = video_of(ring, resources, job.slot);

    if (!video || video->has_parked_job)
        return false;
    park(video, job);
    return true;
}

bool videos_unpark(struct ring_end *ring, const struct resource_table *resources,
                   struct journal_job *job)
{
    list_for_each (node, &ring->videos) {
        struct video *video = container_of(node, struct video, ring_link);

        *job = video->parked_job;
        if (video->has_parked_job && is_ready(video, resources, job->slot, job->position)) {
            video->has_parked_job = false;
            ring->parked_count--;
            return true;
        }
    }
    return false;
}

bool videos_have_parked(const struct ring_end *ring, uint32_t slot)
{
    list_for_each (node, &ring->videos) {
        const struct video *video = container_of(node, struct video, ring_link);

        if (video->has_parked_job && video->parked_job.slot == slot)
            return true;
    }
    return false;
}

bool videos_need(const struct ring_end *ring, const struct resource_table *resources,
                 uint64_t handle)
{
    list_for_each (node, &ring->videos) {
        const struct video *video = container_of(node, struct video, ring_link);

        if (video->has_parked_job &&
            video_job_names(&ring->shared.jobs[video->parked_job.slot], resources, handle))
            return true;
    }
    return false;
}
