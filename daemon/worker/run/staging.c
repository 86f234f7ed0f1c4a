#include "daemon/worker/run/staging.h"

#include <stdlib.h>
#include <string.h>

#define GROUP_COPIES 64U

/* Copies that lie in the buffer together, so that one call on the host serves them all. */
struct staged_group {
    struct staged_group *next;
    unsigned count;
    struct copy on_host[GROUP_COPIES];
    struct copy on_device[GROUP_COPIES];
};

static void run_on_host(void *untyped)
{
    const struct staged_group *group = untyped;

    for (const struct copy *copy = group->on_host; copy < group->on_host + group->count; copy++)
        for (uint64_t row = 0; row < copy->rows; row++)
            memcpy(copy->to + row * copy->to_pitch, copy->from + row * copy->from_pitch,
                   copy->row_bytes);
}

/* A lane runs in order, so the next group can use the buffer again. */
enum status staging_flush(const struct route *route, struct error *error)
{
    const struct backend_calls *calls = route->backend->calls;
    struct staging *staging = route->staging;
    struct staged_group *group = staging->open;
    enum status status = STATUS_OK;

    if (!group)
        return STATUS_OK;
    group->next = staging->given;
    *staging = (struct staging){.buffer = staging->buffer, .given = group};
    if (route->direction == UPLOAD)
        status = calls->call_host(route->backend, route->lane, run_on_host, group, error);
    for (unsigned i = 0; i < group->count && !status; i++)
        status = calls->copy(route->backend, route->lane, &group->on_device[i], error);
    if (!status && route->direction == DOWNLOAD)
        status = calls->call_host(route->backend, route->lane, run_on_host, group, error);
    return status;
}

/* The copy is no larger than the buffer. */
static enum status add(const struct route *route, const struct copy *copy, struct error *error)
{
    struct staging *staging = route->staging;
    const uint64_t bytes = copy->rows * copy->row_bytes;

    if (staging->open &&
        (staging->open->count == GROUP_COPIES || staging->used + bytes > STAGING_BYTES) &&
        staging_flush(route, error))
        return error_status(error);
    if (!staging->open && !(staging->open = calloc(1, sizeof *staging->open)))
        return failure_memory(error);

    struct staged_group *group = staging->open;
    struct copy *inward =
        &(route->direction == UPLOAD ? group->on_host : group->on_device)[group->count];
    struct copy *outward =
        &(route->direction == UPLOAD ? group->on_device : group->on_host)[group->count];

    *inward = *outward = *copy;
    outward->from = inward->to = staging->buffer + staging->used;
    outward->from_pitch = inward->to_pitch = copy->row_bytes;
    staging->used += bytes;
    group->count++;
    return STATUS_OK;
}

enum status staging_copy(const struct route *route, const struct copy *copy, struct error *error)
{
    const uint64_t rows_at_once = max_u64(STAGING_BYTES / max_u64(copy->row_bytes, 1), 1);

    for (uint64_t row = 0; row < copy->rows; row += rows_at_once) {
        for (uint64_t column = 0; column < copy->row_bytes; column += STAGING_BYTES) {
            struct copy part = *copy;

            part.to += row * copy->to_pitch + column;
            part.from += row * copy->from_pitch + column;
            part.row_bytes = min_u64(copy->row_bytes - column, STAGING_BYTES);
            part.rows = min_u64(copy->rows - row, rows_at_once);
            if (add(route, &part, error))
                return error_status(error);
        }
    }
    return STATUS_OK;
}

void staging_reset(struct staging *staging)
{
    for (struct staged_group *group; (group = staging->given); free(group))
        staging->given = group->next;
    if (staging->open)
        free(staging->open);
    *staging = (struct staging){.buffer = staging->buffer};
}
