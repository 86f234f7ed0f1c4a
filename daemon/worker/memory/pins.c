#include "daemon/worker/memory/pins.h"

#include "daemon/log.h"
#include "proto/util/clock.h"

/* Without a gap, the thread that has the driver's lock would take it again at once. */
#define GAP_NS (100 * NS_PER_US)

static uint64_t piece_bytes(const struct region *region, const struct backend *backend)
{
    return backend->tuning.pin_bytes ? backend->tuning.pin_bytes : region->size;
}

static void let_launches_in(uint64_t offset)
{
    const struct timespec gap = clock_timespec(GAP_NS);

    /* A signal only shortens the gap, which does no harm. */
    if (offset)
        (void)nanosleep(&gap, NULL);
}

static enum status unpin_up_to(const struct region *region, uint64_t end, struct backend *backend,
                               struct error *error)
{
    for (uint64_t at = 0; at < end; at += piece_bytes(region, backend)) {
        let_launches_in(at);
        if (backend->calls->unpin(backend, region->host + at, error))
            return error_status(error);
    }
    return STATUS_OK;
}

enum status pins_make(struct region *region, struct backend *backend, struct error *error)
{
    const uint64_t piece = piece_bytes(region, backend);
    uint8_t *first = NULL;
    struct error second;

    for (uint64_t at = 0; at < region->size; at += piece) {
        uint8_t *device = NULL;

        let_launches_in(at);
        if (backend->calls->pin(backend, region->host + at, min_u64(piece, region->size - at),
                                &device, error)) {
            if (unpin_up_to(region, at, backend, &second))
                log_line("part of a region stays pinned: %s", second.message);
            return error_status(error);
        }
        first = at ? first : device;
        assert(device == first + at);
    }
    region->device = first;
    return STATUS_OK;
}

enum status pins_undo(const struct region *region, struct backend *backend, struct error *error)
{
    return unpin_up_to(region, region->size, backend, error);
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
