/* The calls for a video. It keeps a few jobs in flight, and gives their frames in order. It learns
 * the results' sizes from the daemon, which keeps a frame until a job has room for it. */
#include "client/lib/errors.h"
#include "client/lib/video_slot.h"
#include "client/lib/wait.h"
#include "proto/util/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* This keeps the decoder and the steps busy. More would make other videos on the connection wait.
 */
#define SLOTS 4U

static_assert(CUBATCH_PACKET_CONFIG == PACKET_CONFIG && CUBATCH_PACKET_DAMAGED == PACKET_DAMAGED &&
                  CUBATCH_PACKET_HIDDEN == PACKET_HIDDEN && CUBATCH_KEYFRAME == FRAME_KEY &&
                  CUBATCH_DAMAGED_FRAME == FRAME_DAMAGED &&
                  CUBATCH_SOFTWARE_FRAME == FRAME_SOFTWARE,
              "flags");

static_assert(sizeof(struct cubatch_packet) == 104, "the ABI");

struct cubatch_video {
    cubatch_pipeline *pipeline;
    uint64_t sent; /* These two count jobs. Job n has slot n % SLOTS. */
    uint64_t received;
    uint64_t frame_count; /* The program has been given this many decoded frames. */
    struct video_slot slots[SLOTS];
    struct waiter waiters[SLOTS];
    struct video_terms terms;
    uint64_t result_bytes[CUBATCH_RESULTS_MAX];
    bool knows_sizes; /* Until then it has one job at a time, so that no frame is late. */
    bool is_draining;
    uint64_t drain_end; /* the last job that drains, plus 1 */
    bool is_behind;     /* The daemon may have a frame that no job in flight would get. */
    uint64_t last_ask;  /* Only the answers from this job on can show that. */
    bool has_lost_packet;
    struct cubatch_frame frame;
    const void *results[CUBATCH_RESULTS_MAX];
};

int cubatch_video_open(cubatch_pipeline *pipeline, cubatch_video **video)
{
    struct error *error = last_error();

    if (video)
        *video = NULL;
    if (!pipeline)
        return failure(error, STATUS_BAD_REQUEST, "the pipeline is NULL");
    if (connection_check(pipeline->gpu, video, error))
        return error_status(error);
    if (!pipeline->decodes_video)
        return failure(error, STATUS_BAD_PIPELINE,
                       "a video's pipeline must start with its codec, as in decode=h264");

    cubatch_video *made = calloc(1, sizeof *made);
    if (!made)
        return failure_memory(error);
    if (atomic_exchange(&pipeline->has_had_video, true)) {
        free(made);
        return failure(error, STATUS_BAD_REQUEST,
                       "the pipeline has had a video already: open another pipeline");
    }
    made->pipeline = pipeline;
    for (unsigned i = 0; i < SLOTS; i++)
        waiter_init(&made->waiters[i], WANT_OWN_JOBS);
    *video = made;
    return STATUS_OK;
}

static enum status start_job(cubatch_video *video, const struct cubatch_packet *packet,
                             struct error *error)
{
    cubatch *gpu = video->pipeline->gpu;
    struct video_slot *slot = &video->slots[video->sent % SLOTS];
    struct waiter *waiter = &video->waiters[video->sent % SLOTS];

    video->terms.extension.contents.seed.index = video->terms.seed_index + video->frame_count;
    if (video_slot_fill(slot, video->pipeline, packet, &video->terms, video->result_bytes, error))
        return error_status(error);
    pthread_mutex_lock(&gpu->lock);
    waiter->want = WANT_BLOCKING_SLOT;
    while (!gpu->ended && queue_is_full(&gpu->queue, JOB_BLOCKING))
        wait_once(gpu, waiter, NEVER_NS);
    waiter->want = WANT_OWN_JOBS;

    const enum status status = gpu->ended ? error_disconnected(error) : STATUS_OK;
    if (!status) {
        waiter->unfinished = 1;
        queue_push(&gpu->queue, &slot->entry,
                   (struct slot){.call = waiter, .result = &slot->result});
        connection_publish(gpu);
        video->sent++;
    }
    wait_leave(gpu);
    pthread_mutex_unlock(&gpu->lock);
    return status;
}

/* Returns whether the oldest job has finished by the deadline. */
static bool await_job(cubatch_video *video, uint64_t deadline_ns)
{
    cubatch *gpu = video->pipeline->gpu;
    struct waiter *waiter = &video->waiters[video->received % SLOTS];

    pthread_mutex_lock(&gpu->lock);
    connection_drain(gpu);
    while (waiter->unfinished && clock_now_ns() < deadline_ns)
        wait_once(gpu, waiter, deadline_ns);
    if (waiter->unfinished)
        wait_check(gpu);

    const bool has_finished = !waiter->unfinished;
    wait_leave(gpu);
    pthread_mutex_unlock(&gpu->lock);
    return has_finished;
}

/* Otherwise a job could wait for as long as its decoder waits for memory. */
static void abandon_jobs(cubatch_video *video)
{
    cubatch *gpu = video->pipeline->gpu;

    pthread_mutex_lock(&gpu->lock);
    for (unsigned i = 0; i < SLOTS; i++)
        if (video->waiters[i].unfinished && !queue_cancel_call(&gpu->queue, &video->waiters[i]))
            connection_end(gpu);
    pthread_mutex_unlock(&gpu->lock);
    for (; video->received < video->sent; video->received++)
        (void)await_job(video, NEVER_NS);
}

void cubatch_video_close(cubatch_video *video)
{
    if (!video)
        return;
    if (!video->pipeline->gpu->forked)
        abandon_jobs(video);
    for (unsigned i = 0; i < SLOTS; i++)
        video_slot_clear(&video->slots[i], video->pipeline->gpu);
    extension_clear(&video->terms.extension);
    free(video);
}

static enum status check_packet(const struct cubatch_packet *packet, struct error *error)
{
    const bool is_config = packet->flags & PACKET_CONFIG;
    const uint64_t most = is_config ? PACKET_CONFIG_BYTES_MAX : PACKET_BYTES_MAX;
    uint64_t bits =
        (packet->flags & ~(PACKET_CONFIG | PACKET_DAMAGED | PACKET_HIDDEN)) | packet->reserved_word;

    for (size_t i = 0; i < sizeof packet->reserved / sizeof packet->reserved[0]; i++)
        bits |= packet->reserved[i];
    if (bits)
        return failure(error, STATUS_BAD_REQUEST,
                       "the packet's reserved fields or flags are set: start the struct as zeros");
    if (packet->size && !packet->data)
        return failure(error, STATUS_BAD_REQUEST, "the packet has a size, but its data is NULL");
    if (packet->size > most)
        return failure(error, STATUS_LIMIT,
                       "the %s is %" PRIu64 " bytes, and the limit is %" PRIu64,
                       is_config ? "configuration" : "packet", packet->size, most);
    return STATUS_OK;
}

static enum status set_terms(cubatch_video *video, const struct cubatch_packet *packet,
                             struct error *error)
{
    const struct cubatch_extension extension = {.parameters = packet->parameters,
                                                .parameter_count = packet->parameter_count,
                                                .has_seed = packet->has_seed,
                                                .seed = packet->seed,
                                                .seed_index = packet->seed_index};
    struct video_terms terms = {.seed_index = packet->seed_index,
                                .deadline_ms = packet->deadline_ms,
                                .time_limit_ms = packet->time_limit_ms};

    if (extension_encode_items(video->pipeline->gpu, &(struct cubatch_job){.extension = &extension},
                               &terms.extension, error)) {
        extension_clear(&terms.extension);
        return error_status(error);
    }
    extension_clear(&video->terms.extension);
    video->terms = terms;
    return STATUS_OK;
}

static enum status send_packet(cubatch_video *video, struct cubatch_packet packet,
                               struct error *error)
{
    packet.flags |= video->has_lost_packet ? PACKET_DAMAGED : 0;
    video->has_lost_packet = true;
    if (check_packet(&packet, error) || set_terms(video, &packet, error))
        return error_status(error);
    /* In the ring, an empty packet would drain the decoder. The next one reports its damage. */
    if (!packet.size && !(packet.flags & PACKET_CONFIG)) {
        video->has_lost_packet = packet.flags & PACKET_DAMAGED;
        return STATUS_OK;
    }

    const enum status status = start_job(video, &packet, error);
    video->has_lost_packet = status;
    return status;
}

/* With a seed, a job must know the number of its frame, and so the answers to all earlier jobs. */
static uint64_t jobs_max(const cubatch_video *video)
{
    return video->terms.extension.contents.has_seed ? 1 : SLOTS;
}

/* Sends a job with no packet if the daemon may have frames that no other job will get. */
static enum status ask_for_frame(cubatch_video *video, struct error *error)
{
    const uint64_t in_flight = video->sent - video->received;

    if (video->is_behind ? in_flight >= jobs_max(video) : !video->is_draining || in_flight)
        return STATUS_OK;

    const struct cubatch_packet nothing = {.flags = video->is_behind ? PACKET_ABSENT : 0};
    video->last_ask = video->sent;
    video->drain_end = video->is_behind ? 0 : video->sent + 1;
    video->is_behind = false;
    return start_job(video, &nothing, error);
}

int cubatch_video_send(cubatch_video *video, const struct cubatch_packet *packet)
{
    struct error *error = last_error();

    if (!video)
        return failure(error, STATUS_BAD_REQUEST, "the video is NULL");
    if (connection_check(video->pipeline->gpu, true, error))
        return error_status(error);
    if (!packet) {
        video->is_draining = true;
        return STATUS_OK;
    }
    if (!video->is_draining && ask_for_frame(video, error))
        return error_status(error);
    if (video->is_draining ||
        video->sent - video->received >= (video->knows_sizes ? jobs_max(video) : 1))
        return failure(error, STATUS_FULL,
                       "the video has unanswered packets: receive, and then send this one again");
    return send_packet(video, *packet, error);
}

static void describe_frame(cubatch_video *video, const struct video_slot *slot,
                           const struct ring_frame *answer)
{
    const uint32_t count = slot->result.status ? 0 : video->pipeline->result_count;

    for (uint32_t i = 0; i < count; i++)
        video->results[i] = video_slot_result(slot, i);
    video->frame = (struct cubatch_frame){
        .time = answer->time,
        .flags = answer->flags & (FRAME_KEY | FRAME_DAMAGED | FRAME_SOFTWARE),
        .status = slot->result.status,
        .message = slot->result.message,
        .picture = {answer->format, answer->width, answer->height,
                    answer->format < FORMAT_COUNT ? format_infos[answer->format].channels : 0,
                    answer->size},
        .result_count = count,
        .layouts = video_slot_layouts(slot),
        .results = video->results};
}

/* Reads the answer to the oldest job, and sets `*frame` if the program is to see it. */
static enum status finish_job(cubatch_video *video, const struct cubatch_frame **frame,
                              struct error *error)
{
    const uint64_t number = video->received++;
    const struct video_slot *slot = &video->slots[number % SLOTS];
    const struct ring_frame answer = video_slot_answer(slot);
    const enum status status = (enum status)slot->result.status;
    const bool was_drain = number + 1 == video->drain_end;

    if (status == STATUS_DISCONNECTED || (status == STATUS_UNSUPPORTED && !answer.width))
        return failure(error, status, "%s", slot->result.message);
    /* With no worker, the daemon refuses a job without reading its packet. */
    video->has_lost_packet |= status == STATUS_UNAVAILABLE && !answer.width;
    video->is_draining &= !was_drain || answer.width;
    video->is_behind |= (answer.flags & (FRAME_LATE | FRAME_KEPT)) && number >= video->last_ask;
    video->knows_sizes |= answer.width && !(answer.flags & FRAME_KEPT);
    if (answer.flags & FRAME_KEPT) {
        for (unsigned i = 0; i < CUBATCH_RESULTS_MAX; i++)
            video->result_bytes[i] = max_u64(video->result_bytes[i], answer.result_bytes[i]);
    } else if (answer.width || status) {
        describe_frame(video, slot, &answer);
        *frame = &video->frame;
        video->frame_count += answer.width > 0;
    }
    return STATUS_OK;
}

int cubatch_video_receive(cubatch_video *video, const struct cubatch_frame **frame, int timeout_ms)
{
    const uint64_t deadline_ns =
        timeout_ms < 0 ? NEVER_NS : clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    struct error *error = last_error();

    if (!video || !frame)
        return failure(error, STATUS_BAD_REQUEST, "an argument is NULL");
    *frame = NULL;

    enum status status = connection_check(video->pipeline->gpu, true, error);
    while (!status && !*frame && !(status = ask_for_frame(video, error)) &&
           video->received < video->sent && await_job(video, deadline_ns))
        status = finish_job(video, frame, error);
    return status;
}
