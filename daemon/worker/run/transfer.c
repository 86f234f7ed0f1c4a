#include "daemon/worker/run/transfer.h"

#include "daemon/worker/memory/pins.h"

/* A shorter row would not fill one load of a whole warp. */
#define ROW_BYTES_MIN 512U

struct transfer {
    struct route route;
    struct portion portion; /* of each plane, unless its total is 0 */
    const struct slice *slice;
    struct slice_scratch scratch;
};

/* Narrows `count` rows or bytes to the portion's share of them, and returns the first of those. */
static uint64_t take_share(struct portion portion, uint64_t *count)
{
    if (portion.total == 0)
        return 0;

    const uint64_t whole = *count / portion.total;
    const uint64_t rest = *count % portion.total;
    const uint64_t first = whole * portion.first + rest * portion.first / portion.total;

    *count = whole * portion.end + rest * portion.end / portion.total - first;
    return first;
}

/* Copies rows between the job's memory, from `offset` in `ref`, and the device. */
static enum status copy_rows(const struct transfer *transfer, const struct memory_ref *ref,
                             uint64_t offset, uint64_t pitch, uint8_t *device,
                             uint64_t device_pitch, struct plane plane, struct error *error)
{
    const struct route *route = &transfer->route;
    const bool uploads = route->direction == UPLOAD;
    uint8_t *own = ref_address(ref) + offset;

    if (plane.rows == 1 || (pitch == plane.row_bytes && device_pitch == pitch)) {
        plane = (struct plane){plane.row_bytes * plane.rows, 1};
        pitch = device_pitch = plane.row_bytes;
    }

    const bool is_run = plane.rows == 1;
    const uint64_t first = take_share(transfer->portion, is_run ? &plane.row_bytes : &plane.rows);

    if (plane.rows == 0 || plane.row_bytes == 0)
        return STATUS_OK;
    own += first * (is_run ? 1 : pitch);
    device += first * (is_run ? 1 : device_pitch);

    const struct copy copy = {.to = uploads ? device : own,
                              .from = uploads ? own : device,
                              .to_pitch = uploads ? device_pitch : pitch,
                              .from_pitch = uploads ? pitch : device_pitch,
                              .row_bytes = plane.row_bytes,
                              .rows = plane.rows};
    return ref->region->device ? pins_copy(ref->region, route->backend, route->lane, &copy, error)
                               : staging_copy(route, &copy, error);
}

/* Whether only some rows of a plane of the input are worth uploading. */
static bool choose_rows(const struct slice *slice, const struct value *packed, unsigned index,
                        struct row_choice *choice)
{
    const struct plan *plan = slice->plan;
    const struct plan_node *first = plan->nodes;
    const struct memory_ref *ref = &slice->job->memory.refs[index];
    const uint64_t row_bytes = packed->pitches[index];
    const uint64_t stride = slice->job->item_count > 1 ? ref->stride : 0;

    if (!plan->input_has_one_reader || !first->kind->chooses_rows || !ref->region->device ||
        row_bytes < ROW_BYTES_MIN ||
        (ref->offset | ref->pitch | stride | row_bytes | (uintptr_t)packed->planes[index]) %
            ROWS_ALIGNMENT ||
        !first->kind->chooses_rows(first->options, packed->shape, &plan->values[first->out].shape,
                                   choice))
        return false;
    choice->shift = index ? format_infos[packed->shape->format].chroma_shift_y : 0;
    return row_choice_pays(choice);
}

/* Copies one plane of each of the slice's items. `choice` may be NULL. */
static enum status copy_planes(const struct transfer *transfer, const struct memory_ref *ref,
                               const struct value *packed, unsigned index,
                               struct row_choice *choice, struct error *error)
{
    const struct plane plane = shape_plane(packed->shape, index);
    struct backend *backend = transfer->route.backend;
    enum status status = STATUS_OK;

    if (choice) {
        uint64_t count = choice->count;

        choice->first = (uint32_t)take_share(transfer->portion, &count);
        choice->count = (uint32_t)count;
        if (count == 0)
            return STATUS_OK;
    }
    for (uint32_t item = 0; item < transfer->slice->item_count && !status; item++) {
        const uint64_t offset = slice_offset_in(transfer->slice, ref) + item * ref->stride;
        uint8_t *device = packed->planes[index] + item * packed->strides[index];

        if (choice) {
            const struct copy copy = {device,          ref->region->device + ref->offset + offset,
                                      plane.row_bytes, ref->pitch,
                                      plane.row_bytes, plane.rows};

            status = backend->calls->copy_rows(backend, transfer->route.lane, &copy, choice, error);
        } else {
            status =
                copy_rows(transfer, ref, offset, ref->pitch, device, plane.row_bytes, plane, error);
        }
    }
    return status;
}

static enum status copy_value(const struct transfer *transfer, unsigned index, struct error *error)
{
    const struct slice *slice = transfer->slice;
    const struct memory_ref *refs = job_ref_of(slice->job, index);
    const bool is_input = index == VALUE_INPUT;
    struct row_choice choice;
    struct value packed;

    slice_value_in_scratch(slice, &transfer->scratch, index, &packed);
    /* If each item is one run of bytes, one copy takes them all, with an item for a row. */
    if (is_input ? slice->job->pipeline.input_is_packed && !choose_rows(slice, &packed, 0, &choice)
                 : !packed.shape->width || refs->pitch == packed.pitches[0])
        return copy_rows(transfer, refs, slice_offset_in(slice, refs), refs->stride,
                         packed.planes[0], packed.strides[0],
                         (struct plane){packed.size, slice->item_count}, error);
    for (unsigned i = 0; i < format_infos[packed.shape->format].planes; i++)
        if (copy_planes(transfer, &refs[i], &packed, i,
                        is_input && choose_rows(slice, &packed, i, &choice) ? &choice : NULL,
                        error))
            return error_status(error);
    return STATUS_OK;
}

/* One side of such a job is a slab, and the other may be a region. */
static enum status run_copy_job(struct transfer transfer, struct error *error)
{
    const struct job *job = transfer.slice->job;
    const struct memory_ref *refs = job->memory.refs;
    const bool from_slab = refs[0].region->is_slab;

    /* The staged copies that wait together must all go the same way. */
    if (staging_flush(&transfer.route, error))
        return error_status(error);
    transfer.route.direction = from_slab ? DOWNLOAD : UPLOAD;
    return copy_rows(&transfer, &refs[from_slab], 0, 0, ref_address(&refs[!from_slab]), 0,
                     (struct plane){job->length, 1}, error)
               ? error_status(error)
               : staging_flush(&transfer.route, error);
}

enum status transfer_batch(const struct batch *batch, const struct route *route, uint8_t *arena,
                           struct error *error)
{
    const uint64_t inputs = value_bit(VALUE_INPUT) | value_bit(VALUE_SECOND);
    const enum direction direction = route->direction;
    struct transfer transfer = {.route = *route, .portion = batch->cut.portion};
    uint64_t scratch_at = 0;

    for (uint32_t i = 0; i < batch->totals.slices; scratch_at += batch->slices[i++].scratch_bytes) {
        const struct job *job = batch->slices[i].job;
        uint64_t values = job->kind == JOB_PIPELINE
                              ? job->pipeline.copied & batch_values_of(batch, &batch->slices[i])
                              : 0;

        transfer.slice = &batch->slices[i];
        if (job->kind == JOB_COPY && job->length && direction == UPLOAD &&
            run_copy_job(transfer, error))
            return error_status(error);
        values &= direction == UPLOAD ? inputs : ~inputs;
        if (values)
            slice_find_scratch(transfer.slice,
                               batch_scratch_of(batch, transfer.slice, arena, scratch_at),
                               &transfer.scratch);
        for (; values; values &= values - 1)
            if (copy_value(&transfer, (unsigned)__builtin_ctzll(values), error))
                return error_status(error);
    }
    return staging_flush(route, error);
}
