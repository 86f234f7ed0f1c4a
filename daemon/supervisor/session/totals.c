#include "daemon/supervisor/session/totals.h"

#include <inttypes.h>
#include <sys/sysinfo.h>

enum status totals_check_room(const struct totals *totals, const char *noun, uint64_t size,
                              struct error *error)
{
    uint64_t taken = totals->resource_bytes[RESOURCE_REGION] + totals->model_bytes;
    struct sysinfo info;

    if (sysinfo(&info) < 0)
        return failure_errno(error, "cannot read the size of memory");
    const uint64_t limit = (uint64_t)info.totalram * info.mem_unit / 4 * 3;

    for (int residency = SLAB_UNUSED; residency <= SLAB_ON_HOST; residency++)
        taken += totals->slab_bytes[residency];
    if (size > limit || taken > limit - size)
        return failure(error, STATUS_LIMIT,
                       "a %s of %" PRIu64
                       " bytes is too large: regions, buffers and models may hold %" PRIu64
                       ", three quarters of the machine's memory, and hold %" PRIu64,
                       noun, size, limit, taken);
    return STATUS_OK;
}
