#include "daemon/worker/schedule/video_lanes.h"

#include "daemon/worker/memory/lending.h"
#include "daemon/worker/run/video_crash.h"
#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/time_limits.h"

/* Nothing announces that memory has become free, so a video that waits for it asks this often. Each
 * attempt that fails on the device costs a decoder. */
#define RETRY_NS (20 * NS_PER_MS)
#define CHECK_NS (100 * NS_PER_MS)

static void work(struct engine_thread *thread)
{
    const struct video_lane *lane = container_of(thread, struct video_lane, thread);
    struct video *video = lane->video;

    video_crash_blame(video->log);
    if (lane->destroys)
        video_stream_destroy(video->stream);
    else
        video_stream_run(video->stream, &video->task);
    video_crash_blame(NULL);
}

/* Beside a GPU, a lane mostly waits for one of NVDEC's engines. */
static void set_up(struct scheduler *scheduler)
{
    const uint64_t cores = backend_count_cores();

    scheduler->videos.lane_count =
        (unsigned)min_u64(scheduler->estimator.is_gpu ? 2 * cores : cores + 1, VIDEO_LANES_MAX);
    video_crash_watch(scheduler->setup.inflight);
}

static void release_packet(struct video *video)
{
    if (video->packet_region)
        region_release(video->packet_region);
    video->packet_region = NULL;
    video->task.has_packet = false;
}

/* Ends the video's wait for memory, if that can be had or the wait is too long. */
static void ask_for_memory(struct scheduler *scheduler, struct video *video, uint64_t now_ns)
{
    struct memory *memory = &scheduler->memory;
    struct video_task *task = &video->task;
    const uint64_t more = task->wanted_bytes - min_u64(task->wanted_bytes, video->charged_bytes);
    const bool is_overdue = now_ns - video->waiting_ns > memory->limits.wait_ns;
    struct error error = {0};

    /* If it needs no more, the device itself had too little. */
    if (video->is_closed ||
        (more ? !lending_to_video(memory, video->ring->owner.account, more, &error)
              : !is_overdue)) {
        video->charged_bytes += video->is_closed ? 0 : more;
        list_remove(&video->link);
        list_append(&scheduler->videos.queue, &video->link);
    } else if (is_overdue ||
               (!memory->is_adopting && lending_never_suits_video(memory, task->wanted_bytes))) {
        if (more)
            (void)failure(&task->error, error_status(&error), "%s, and %s", task->error.message,
                          error.message);
        list_remove(&video->link);
        video_finish_task(video);
    }
}

static bool start_task(struct scheduler *scheduler, struct video *video)
{
    struct video_lane *lane = scheduler->videos.lanes;
    struct error error;

    while (lane->video)
        lane++;
    if (engine_thread_create(&lane->thread, work, scheduler->setup.engine_fd, 0, &error)) {
        log_seldom(&scheduler->refusals, "a video must wait", error.message);
        return false;
    }
    list_remove(&video->link);
    lane->video = video;
    lane->destroys = video->is_closed;
    lane->stalled_ns = 0;
    video->task.allowed_bytes = video->charged_bytes;
    scheduler->videos.busy_count++;
    engine_thread_run(&lane->thread);
    return true;
}

bool video_lanes_dispatch(struct scheduler *scheduler, uint64_t now_ns)
{
    struct video_lanes *videos = &scheduler->videos;
    bool progress = false;

    if (!videos->lane_count)
        set_up(scheduler);
    if (now_ns >= videos->retry_ns && !list_is_empty(&videos->short_of_memory)) {
        videos->retry_ns = now_ns + RETRY_NS;
        progress = true;
        memory_refresh(&scheduler->memory, now_ns, false);
        list_for_each (node, &videos->short_of_memory)
            ask_for_memory(scheduler, container_of(node, struct video, link), now_ns);
    }
    while (videos->busy_count < videos->lane_count && !list_is_empty(&videos->queue) &&
           start_task(scheduler, container_of(videos->queue.next, struct video, link)))
        progress = true;
    return progress;
}

static enum status end_task(struct scheduler *scheduler, struct video_lane *lane, uint64_t now_ns,
                            struct error *error)
{
    struct video *video = lane->video;
    const struct video_task *task = &video->task;

    lane->video = NULL;
    scheduler->videos.busy_count--;
    release_packet(video);
    if (lane->destroys) {
        lending_return_from_video(&scheduler->memory, video->ring->owner.account,
                                  video->charged_bytes);
        video_destroy(video);
        return STATUS_OK;
    }
    if (task->error.status && finish_check_device(scheduler, error))
        return error_status(error);
    if (task->has_frame)
        video->waiting_ns = 0;
    if (task->error.status != STATUS_NO_MEMORY || !task->is_refused) {
        video_finish_task(video);
        return STATUS_OK;
    }
    video->waiting_ns = video->waiting_ns ? video->waiting_ns : now_ns;
    list_append(&scheduler->videos.short_of_memory, &video->link);
    if (task->wanted_bytes > video->charged_bytes)
        ask_for_memory(scheduler, video, now_ns);
    return STATUS_OK;
}

/* This counts checks and not the clock, so that a worker that was suspended blames no decoder. */
static enum status check_progress(const struct scheduler *scheduler, struct video_lane *lane,
                                  struct error *error)
{
    struct packet_log *log = lane->video->log;
    const uint64_t fed = log->fed;

    lane->stalled_ns = fed == lane->fed ? lane->stalled_ns + CHECK_NS : 0;
    lane->fed = fed;
    if (lane->stalled_ns <= time_limits_of_engine(scheduler, 0))
        return STATUS_OK;
    video_note_crash(log);
    atomic_store(&scheduler->setup.inflight->video_has_failed, true);
    return failure(error, STATUS_SYSTEM, "a video's decoder has hung");
}

enum status video_lanes_collect(struct scheduler *scheduler, uint64_t now_ns, bool *progress,
                                struct error *error)
{
    struct video_lanes *videos = &scheduler->videos;
    const bool checks = now_ns >= videos->check_ns;

    if (checks)
        videos->check_ns = now_ns + CHECK_NS;
    for (struct video_lane *lane = videos->lanes; lane < videos->lanes + videos->lane_count;
         lane++) {
        const bool is_done = lane->video && !atomic_load(&lane->thread.is_running);

        *progress |= is_done;
        if (is_done ? end_task(scheduler, lane, now_ns, error)
                    : lane->video && checks && check_progress(scheduler, lane, error))
            return error_status(error);
    }
    return STATUS_OK;
}

uint64_t video_lanes_next_ns(const struct scheduler *scheduler)
{
    const struct video_lanes *videos = &scheduler->videos;

    if (!video_lanes_are_active(scheduler))
        return NEVER_NS;
    return min_u64(videos->check_ns,
                   list_is_empty(&videos->short_of_memory) ? NEVER_NS : videos->retry_ns);
}

void video_lanes_stop(struct scheduler *scheduler)
{
    for (unsigned i = 0; i < VIDEO_LANES_MAX; i++)
        engine_thread_destroy(&scheduler->videos.lanes[i].thread);
}
