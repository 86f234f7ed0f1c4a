#include "daemon/worker/memory/pins.h"

#include "daemon/log.h"
#include "proto/util/clock.h"

/* Without a gap, the thread that has the driver's lock would take it again at once. */
#define GAP_NS (100 * NS_PER_US)

static uint64_t piece_bytes(const struct region *region, const struct backend *backend)
{
    return backend->tuning.pin_bytes ? backend->tuning.pin_bytes : region->size;
}

enum status pins_undo_next(struct region *region, struct backend *backend, struct error *error)
{
    const uint64_t piece = piece_bytes(region, backend);
    struct region_work *work = &region->work;

    work->pinned_bytes = (work->pinned_bytes - 1) / piece * piece;
    if (backend->calls->unpin(backend, region->host + work->pinned_bytes, error))
        return error_status(error);
    if (work->pinned_bytes)
        clock_sleep(GAP_NS);
    else
        region->device = NULL;
    return STATUS_OK;
}

enum status pins_make_next(struct region *region, struct backend *backend, struct error *error)
{
    const uint64_t at = region->work.pinned_bytes;
    const uint64_t bytes = min_u64(piece_bytes(region, backend), region->size - at);
    uint8_t *device = NULL;
    struct error second = {0};

    if (backend->calls->pin(backend, region->host + at, bytes, &device, error)) {
        while (region->work.pinned_bytes && !second.status)
            second.status = pins_undo_next(region, backend, &second);
        if (second.status)
            log_line("part of a region stays pinned: %s", second.message);
        return error_status(error);
    }
    region->work.pinned_bytes += bytes;
    if (at + bytes < region->size)
        clock_sleep(GAP_NS);
    else
        region->device = device - at;
    return STATUS_OK;
}

enum status pins_copy(const struct region *region, struct backend *backend, unsigned lane,
                      const struct copy *copy, struct error *error)
{
    const uint64_t piece = backend->tuning.pin_bytes;

    if (region->is_slab || !region->device || !piece || copy->row_bytes == 0)
        return backend->calls->copy(backend, lane, copy, error);

    const bool is_target = (uintptr_t)copy->to - (uintptr_t)region->host < region->size;
    const uint64_t start = (uint64_t)((is_target ? copy->to : copy->from) - region->host);
    const uint64_t pitch = is_target ? copy->to_pitch : copy->from_pitch;

    /* Each part is the whole rows before the next boundary, or else a part of one row. */
    for (uint64_t row = 0, column = 0; row < copy->rows;) {
        const uint64_t room = piece - (start + row * pitch + column) % piece;
        struct copy part = *copy;

        part.to += row * copy->to_pitch + column;
        part.from += row * copy->from_pitch + column;
        part.row_bytes = min_u64(copy->row_bytes - column, room);
        part.rows = part.row_bytes == copy->row_bytes && copy->rows > 1
                        ? min_u64(copy->rows - row, (room - part.row_bytes) / pitch + 1)
                        : 1;
        if (backend->calls->copy(backend, lane, &part, error))
            return error_status(error);
        column = (column + part.row_bytes) % copy->row_bytes;
        row += column ? 0 : part.rows;
    }
    return STATUS_OK;
}
