#include "daemon/worker/run/video.h"

#include "proto/util/shm.h"

#include <stdlib.h>

enum status video_start(struct video *video, struct video_settings settings, struct error *error)
{
    video->log = settings.log;
    video->stream = video_stream_create(&settings);
    if (!video->stream) {
        shm_unmap(video->log, sizeof *video->log);
        return failure_memory(error);
    }
    video->next_position = log_next_position(video->log);
    video->is_starved = video->log->end == 0;
    for (unsigned i = 0; i < VIDEO_FRAMES; i++)
        video->frames[i].region =
            (struct region){.identity = UINT64_MAX,
                            .users = 1,
                            .usable = true,
                            .is_slab = true,
                            .owner = &video->ring->owner,
                            .slab = {.residency = SLAB_ON_DEVICE, .is_frame = true}};
    list_init(&video->link);
    list_init(&video->ring_link);
    list_append(&video->ring->videos, &video->ring_link);
    video->ring->owner.region_count++;
    counter_add(&video->ring->completions->counters->video_streams, 1);
    return STATUS_OK;
}

static void schedule(struct video *video)
{
    video->is_scheduled = true;
    list_append(video->queue, &video->link);
}

void video_close(struct video *video)
{
    video->is_closed = true;
    video->ring->parked_count -= video->has_parked_job;
    list_remove(&video->ring_link);
    if (!video->is_scheduled)
        schedule(video);
}

void video_destroy(struct video *video)
{
    _Atomic uint64_t *streams = &video->ring->completions->counters->video_streams;

    counter_set(streams, counter_get(streams) - 1);
    video->ring->owner.region_count--;
    shm_unmap(video->log, sizeof *video->log);
    free(video);
}

/* Frees the oldest frame if its job has committed. Returns whether a job still has it. */
static bool job_is_running(struct video *video)
{
    struct held_frame *held = &video->frames[video->oldest];

    if (held->state == FRAME_IN_JOB && held->region.users == 1) {
        if (held->frame.is_entry_point)
            video->first_needed = max_u64(video->first_needed, held->frame.packet);
        held->state = FRAME_FREE;
        video->oldest = (video->oldest + 1) % VIDEO_FRAMES;
    }
    return held->state == FRAME_IN_JOB;
}

/* Returns VIDEO_FRAMES if there is none. */
static unsigned find_free_frame(const struct video *video)
{
    for (unsigned i = video->oldest; i < video->oldest + VIDEO_FRAMES; i++)
        if (video->frames[i % VIDEO_FRAMES].state == FRAME_FREE)
            return i % VIDEO_FRAMES;
    return VIDEO_FRAMES;
}

static void start_task(struct video *video)
{
    struct video_task *task = &video->task;

    task->frame_index = find_free_frame(video);
    task->wants_frame = task->frame_index < VIDEO_FRAMES && !video->error.status;
    task->first_needed = video->first_needed;
    video->is_starved = false;
    schedule(video);
}

bool video_wants_packet(struct video *video, uint64_t position, bool is_next)
{
    if (!video->has_seen_job)
        video->task.first_position = position;
    video->has_seen_job = true;
    if (video->is_scheduled || position < video->next_position)
        return false;
    (void)job_is_running(video);
    return is_next || find_free_frame(video) < VIDEO_FRAMES;
}

void video_offer(struct video *video, const struct packet_offer *offer)
{
    struct video_task *task = &video->task;

    task->has_packet = true;
    task->packet = offer->packet;
    task->packet.flags |= video->has_lost_packet ? PACKET_DAMAGED : 0;
    task->bytes = offer->packet.size ? ref_address(&offer->bytes) : NULL;
    video->has_lost_packet = false;
    video->offered_end = offer->packet.position + 1;
    video->packet_region = offer->bytes.region;
    video->packet_region->users++;
    start_task(video);
}

void video_pass_over(struct video *video, uint64_t position, bool is_bad)
{
    video->next_position = position + 1;
    video->has_lost_packet |= is_bad;
}

bool video_is_ready(struct video *video, uint64_t position)
{
    if (job_is_running(video) || position >= video->next_position)
        return false;
    if (video->frames[video->oldest].state == FRAME_READY || video->error.status ||
        video->is_starved)
        return true;
    if (!video->is_scheduled)
        start_task(video);
    return false;
}

bool video_waits_for_memory(const struct video *video)
{
    return video->lacks_memory && video->frames[video->oldest].state != FRAME_IN_JOB;
}

void video_stop_waiting(struct video *video, uint64_t position)
{
    video->has_lost_packet |= position >= max_u64(video->next_position, video->offered_end);
}

struct held_frame *video_find_frame(struct video *video, uint64_t position)
{
    struct held_frame *held = &video->frames[video->oldest];

    return held->state == FRAME_READY && held->frame.last_position <= position ? held : NULL;
}

void video_take_frame(struct video *video, uint64_t position)
{
    struct held_frame *held = &video->frames[video->oldest];

    held->state = FRAME_IN_JOB;
    log_packet(video->log, held->frame.packet)->mark = position + 1;
}

static void keep_frame(struct video *video)
{
    struct counters *counters = video->ring->completions->counters;
    struct held_frame *held = &video->frames[video->task.frame_index];

    held->state = FRAME_READY;
    held->frame = video->task.frame;
    held->region.device = held->frame.pixels;
    counter_add(held->frame.flags & FRAME_SOFTWARE ? &counters->video_decoded_cpu
                                                   : &counters->video_decoded_hardware,
                1);
    counter_add(&counters->video_damaged, (held->frame.flags & FRAME_DAMAGED) != 0);
}

void video_finish_task(struct video *video)
{
    const struct video_task *task = &video->task;

    video->is_scheduled = false;
    video->next_position = max_u64(video->next_position, video->offered_end);
    video->is_starved = task->wants_frame && !task->has_frame;
    if (task->has_frame)
        keep_frame(video);
    if (task->error.status)
        video->error = task->error;
    /* The video starts again at its next keyframe. */
    if (task->is_refused)
        video->first_needed = video->log->end;
    if (video->is_closed)
        schedule(video);
    else
        video->on_progress(video->ring);
}
