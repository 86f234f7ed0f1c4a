#include "client/lib/video_slot.h"

#include "client/lib/job.h"
#include "client/lib/regions.h"

#include <string.h>

#define ALIGNMENT 256U
#define INPUT_BYTES_MIN (256 * KIB)

/* The layouts follow the room for the frame, and the extension block follows them. */
#define LAYOUTS_OFFSET sizeof(struct ring_frame)

static void drop_region(cubatch *gpu, struct region *region)
{
    if (region->data && !gpu->forked)
        (void)region_destroy(gpu, region->data, true);
    *region = (struct region){0};
}

/* Makes a region of `roomy` bytes, unless the present one has `size`. */
static enum status reserve(cubatch *gpu, struct region *region, uint64_t size, uint64_t roomy,
                           struct error *error)
{
    struct region larger = {.size = roomy, .is_internal = true};

    if (size <= region->size)
        return STATUS_OK;
    drop_region(gpu, region);
    if (region_create(gpu, &larger, error))
        return error_status(error);
    *region = larger;
    return STATUS_OK;
}

static enum status place_outputs(struct video_slot *slot, const cubatch_pipeline *pipeline,
                                 const uint64_t *result_bytes, struct extension *contents,
                                 struct error *error)
{
    uint64_t size = 0;

    for (uint32_t i = 0; i < pipeline->result_count; i++) {
        slot->offsets[i] = size;
        size += round_up(result_bytes[i], ALIGNMENT);
    }
    if (reserve(pipeline->gpu, &slot->output, size, size, error))
        return error_status(error);
    for (uint32_t i = 0; i < pipeline->result_count; i++)
        contents->outputs[i] =
            (struct ring_span){slot->output.handle, slot->offsets[i], result_bytes[i], 0};
    contents->output_count = pipeline->result_count;
    contents->layouts.size = pipeline->result_count * sizeof(struct ring_layout);
    return STATUS_OK;
}

enum status video_slot_fill(struct video_slot *slot, cubatch_pipeline *pipeline,
                            const struct cubatch_packet *packet, struct video_terms *terms,
                            const uint64_t *result_bytes, struct error *error)
{
    const struct cubatch_job job = {.matrix = packet->matrix,
                                    .range = packet->range,
                                    .deadline_ms = terms->deadline_ms,
                                    .time_limit_ms = terms->time_limit_ms};
    struct extension *contents = &terms->extension.contents;
    const struct region *input = &slot->input;

    contents->has_packet = true;
    /* The job names no memory, so encoding it needs no lock. */
    if (job_encode(pipeline->gpu, pipeline, &job, &slot->entry, error) ||
        place_outputs(slot, pipeline, result_bytes, contents, error))
        return error_status(error);

    const uint64_t packet_offset = LAYOUTS_OFFSET + extension_bytes(&terms->extension);
    const uint64_t size = packet_offset + packet->size;
    if (reserve(pipeline->gpu, &slot->input, size, max_u64(2 * size, INPUT_BYTES_MIN), error))
        return error_status(error);
    memset(input->data, 0, sizeof(struct ring_frame));
    if (packet->size)
        memcpy(input->data + packet_offset, packet->data, packet->size);
    slot->entry.spans[0] = (struct ring_span){input->handle, packet_offset, packet->size, 0};
    contents->packet = (struct ring_packet){
        packet->time, packet->flags, {input->handle, 0, sizeof(struct ring_frame), 0}};
    extension_place(&terms->extension,
                    (struct region_part){.region = input->handle,
                                         .offset = LAYOUTS_OFFSET,
                                         .data = input->data + LAYOUTS_OFFSET},
                    &slot->entry);
    return STATUS_OK;
}

struct ring_frame video_slot_answer(const struct video_slot *slot)
{
    struct ring_frame answer;

    memcpy(&answer, slot->input.data, sizeof answer);
    return answer;
}

const struct cubatch_layout *video_slot_layouts(const struct video_slot *slot)
{
    return (const void *)(slot->input.data + LAYOUTS_OFFSET);
}

const void *video_slot_result(const struct video_slot *slot, unsigned index)
{
    return slot->output.data ? slot->output.data + slot->offsets[index] : NULL;
}

void video_slot_clear(struct video_slot *slot, cubatch *gpu)
{
    drop_region(gpu, &slot->input);
    drop_region(gpu, &slot->output);
}
