#include "daemon/supervisor/session/descriptors.h"

#include "proto/bounds.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

/* This covers the supervisor's own descriptors, those that it needs for a moment to start a worker
 * or a compiler or to read a request, and the guests. */
#define RESERVE_MIN (56U + GUESTS_MAX)
/* An eighth of the limit, up to this, is kept back too. It is for idle kernels and models in the
 * supervisor, and for the driver in the worker. */
#define MARGIN_MAX 512U
/* With fewer than this left, the daemon could not serve even one client. */
#define CLIENT_DESCRIPTORS_MIN 16U
/* The worker's libraries, heap and driver may need this many memory mappings. */
#define OWN_MAPPINGS 4096U

/* These two read /proc, and assume the best if it does not tell. */
static uint64_t count_open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    uint64_t count = 0;

    if (!folder)
        return 0;
    for (const struct dirent *entry = NULL; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    (void)closedir(folder);
    return count;
}

static uint64_t count_usable_mappings(void)
{
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    char text[32];

    if (!file)
        return UINT64_MAX;

    const uint64_t limit = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    (void)fclose(file);
    return limit > OWN_MAPPINGS ? limit - OWN_MAPPINGS : UINT64_MAX;
}

enum status descriptor_budget_init(struct descriptor_budget *budget, struct error *error)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return failure_errno(error, "cannot read the limit on descriptors");

    /* The worker has about one mapping for each descriptor, so those can run out first. */
    const uint64_t mappings = count_usable_mappings();
    const uint64_t limit = min_u64(files.rlim_cur, mappings);
    const uint64_t margin = min_u64(limit / 8, MARGIN_MAX);
    const uint64_t reserve = count_open_descriptors() + RESERVE_MIN + margin;

    if (limit < reserve + CLIENT_DESCRIPTORS_MIN)
        return failure(
            error, STATUS_LIMIT,
            "the daemon may open only %" PRIu64 " descriptors, and needs %" PRIu64
            " for itself and more for clients: raise the hard limit with ulimit -n, or LimitNOFILE",
            limit, reserve);
    *budget = (struct descriptor_budget){.for_clients = limit - reserve,
                                         .for_idle_kernels = margin / 4,
                                         .for_idle_models = margin / 4,
                                         .setting = mappings < files.rlim_cur ? "vm.max_map_count"
                                                                              : "ulimit -n"};
    return STATUS_OK;
}
