#include "daemon/worker/run/video_job.h"

#include "daemon/worker/run/job_plans.h"

#include <inttypes.h>
#include <string.h>

static enum status check_entry(const struct ring_job *entry, const struct extension *extension,
                               struct error *error)
{
    const uint64_t flags = extension->packet.flags;
    const uint64_t most = flags & PACKET_ABSENT   ? 0
                          : flags & PACKET_CONFIG ? PACKET_CONFIG_BYTES_MAX
                                                  : PACKET_BYTES_MAX;

    if (!extension->has_packet)
        return failure(error, STATUS_BAD_REQUEST,
                       "the pipeline decodes a video, so its jobs are packets: send them with "
                       "cubatch_video_send, map_video or cubatch run");
    if (flags & ~(uint64_t)PACKET_KNOWN_FLAGS)
        return failure(error, STATUS_BAD_REQUEST,
                       "the packet sets reserved flags: it may need a later daemon");
    if (entry->format != FORMAT_BYTES || entry->width || entry->height || entry->input_spans != 1 ||
        entry->spans[0].pitch || extension->has_array || extension->stack ||
        (entry->flags & RING_PIECE_FLAGS))
        return failure(error, STATUS_BAD_SHAPE,
                       "a packet is plain bytes, with no format, size, pitch, stack or pieces");
    if (entry->matrix >= MATRIX_COUNT || entry->range >= RANGE_COUNT)
        return failure(error, STATUS_BAD_SHAPE, "the packet has an unknown matrix or range");
    if (entry->spans[0].size > most)
        return failure(error, STATUS_LIMIT,
                       "the packet is %" PRIu64 " bytes, and such a one may have %" PRIu64,
                       entry->spans[0].size, most);
    return STATUS_OK;
}

/* Checks all that a job says about its packet. */
static enum status bind_packet(const struct ring_job *entry, const struct extension *extension,
                               const struct resource_table *resources, struct memory_ref *bytes,
                               struct memory_ref *answer, struct error *error)
{
    if (check_entry(entry, extension, error) ||
        bind_span(resources, entry->spans, "packet", bytes, error) ||
        bind_span(resources, &extension->packet.frame, "room for the frame", answer, error))
        return error_status(error);
    if (bytes->region->is_slab || answer->region->is_slab ||
        answer->extent < sizeof(struct ring_frame))
        return failure(error, STATUS_BAD_REQUEST,
                       "a packet lies in a region, and so does the room of %zu bytes for its frame",
                       sizeof(struct ring_frame));
    return STATUS_OK;
}

/* Returns false if the job has no sound extension block. */
static bool copy_job(const struct ring_job *shared, const struct resource_table *resources,
                     struct ring_job *entry, struct extension *extension)
{
    struct memory_ref block;
    struct error unused;

    /* The client can still write the slot, so only the copy may be read. */
    *entry = *shared;
    atomic_signal_fence(memory_order_seq_cst);
    return (entry->flags & RING_EXTENDED) && ring_job_spans(entry) <= RING_SPANS_MAX &&
           !bind_extension(resources, entry, &block, extension, &unused);
}

bool video_job_names(const struct ring_job *shared, const struct resource_table *resources,
                     uint64_t handle)
{
    struct ring_job entry;
    struct extension extension;

    if (!copy_job(shared, resources, &entry, &extension))
        return entry.pipeline == handle;

    bool names = entry.pipeline == handle || extension.layouts.region == handle ||
                 extension.packet.frame.region == handle;
    for (unsigned i = 0; i < ring_job_spans(&entry); i++)
        names |= entry.spans[i].region == handle;
    for (unsigned i = 0; i < extension.output_count; i++)
        names |= extension.outputs[i].region == handle;
    return names;
}

void video_job_offer(struct video *video, const struct ring_job *shared, uint64_t position,
                     const struct resource_table *resources)
{
    struct ring_job entry;
    struct extension extension;
    struct packet_offer offer;
    struct memory_ref answer;
    struct error unused;

    const bool is_bad = !copy_job(shared, resources, &entry, &extension) ||
                        bind_packet(&entry, &extension, resources, &offer.bytes, &answer, &unused);
    if (is_bad || (extension.packet.flags & PACKET_ABSENT)) {
        video_pass_over(video, position, is_bad);
        return;
    }
    offer.packet = (struct packet){
        extension.packet.time,           position,     (uint32_t)entry.spans[0].size,
        (uint8_t)extension.packet.flags, entry.matrix, entry.range};
    video_offer(video, &offer);
}

/* Notes what each result needs. Returns false if an output has less. */
static bool has_room(const struct job *job, const struct extension *extension,
                     struct ring_frame *answer)
{
    const struct pipeline *pipeline = job->plan->pipeline;
    bool has = true;

    for (unsigned i = 0; i < pipeline->result_count; i++) {
        answer->result_bytes[i] =
            plan_value_size(&job->plan->values[pipeline->results[i].value], job->length);
        has &=
            i >= extension->output_count || extension->outputs[i].size >= answer->result_bytes[i];
    }
    return has;
}

static void bind_frame(struct job *job, struct held_frame *held)
{
    const struct shape *shape = &held->frame.shape;
    uint64_t offset = 0;

    job->memory.ref_count = format_infos[shape->format].planes;
    for (unsigned i = 0; i < job->memory.ref_count; i++) {
        const struct plane plane = shape_plane(shape, i);
        const uint64_t size = plane.rows * plane.row_bytes;

        job->memory.refs[i] =
            (struct memory_ref){&held->region, offset, plane.row_bytes, shape->size, size, 0};
        offset += size;
    }
}

static enum status use_frame(struct job *job, const struct extension *extension,
                             struct held_frame *held, struct ring_frame *answer,
                             struct error *error)
{
    const struct video_frame *frame = &held->frame;
    const struct shape *shape = &frame->shape;
    const uint64_t position = job_position(job);
    enum status status = job_plans_get(job, shape, extension, error);

    if (status == STATUS_NEEDS_TRIAL && !journal_is_taken(job->ring->journal, job->slot))
        return status;
    *answer = (struct ring_frame){frame->time,
                                  frame->flags | (frame->last_position < position ? FRAME_LATE : 0),
                                  shape->format,
                                  shape->width,
                                  shape->height,
                                  shape->size,
                                  {0}};
    if (!status)
        job->length = job->plan->values[VALUE_INPUT].shape.size;
    /* Only a job that is still in its ring can wait for a trial. */
    if (status == STATUS_NEEDS_TRIAL || (!status && !has_room(job, extension, answer))) {
        answer->flags |= FRAME_KEPT;
        return STATUS_NO_FRAME;
    }
    video_take_frame(job->pipeline.open->video, position);
    bind_frame(job, held);
    return status;
}

enum status video_job_prepare(struct job *job, const struct ring_job *entry,
                              const struct extension *extension,
                              const struct resource_table *resources, struct error *error)
{
    struct video *video = job->pipeline.open->video;
    struct ring_frame answer = {0};
    struct memory_ref bytes;
    struct memory_ref room;

    if (!video)
        return failure(error, STATUS_BAD_REQUEST,
                       "the job has a packet, so its pipeline must start with decode=CODEC");
    if (bind_packet(entry, extension, resources, &bytes, &room, error))
        return error_status(error);

    struct held_frame *held = video_find_frame(video, job_position(job));
    enum status status = STATUS_NO_FRAME;
    if (held) {
        status = use_frame(job, extension, held, &answer, error);
    } else if (video->error.status) {
        *error = video->error;
        status = error_status(error);
        video->error.status = STATUS_OK;
    }
    memcpy(ref_address(&room), &answer, sizeof answer);
    error->status = status;
    return status;
}
