#include "daemon/worker/memory/model_sizing.h"

#include "proto/bounds.h"
#include "proto/util/clock.h"

#include <math.h>

/* After running out of memory, batches stay at half the size for this long. */
#define HALVED_NS (2 * NS_PER_S)
/* The first batch of each size is very slow, so the estimate rises by at most this factor a batch.
 */
#define RISE_MAX 1.25

void sizing_note_load(struct model_sizing *sizing, uint64_t held_bytes)
{
    sizing->loaded_bytes = held_bytes;
    sizing->largest_bytes = 0;
}

void sizing_note_run(struct model_sizing *sizing, uint64_t input_bytes, uint64_t held_bytes,
                     uint64_t run_ns)
{
    const double byte_ns = (double)(run_ns + 1) / (double)input_bytes;

    sizing->byte_ns = sizing->byte_ns > 0 ? fmin(byte_ns, RISE_MAX * sizing->byte_ns) : byte_ns;
    sizing->largest_bytes = max_u64(sizing->largest_bytes, input_bytes);
    sizing->growth = (double)(held_bytes - min_u64(held_bytes, sizing->loaded_bytes)) /
                     (double)sizing->largest_bytes;
}

void sizing_note_lack(struct model_sizing *sizing, uint64_t input_bytes, uint64_t now_ns)
{
    sizing->failed_bytes = input_bytes;
    sizing->failed_until_ns = now_ns + HALVED_NS;
}

uint64_t sizing_limit(const struct model_sizing *sizing, uint64_t batch_ns, uint64_t allowed_bytes,
                      uint64_t now_ns)
{
    const double spare_bytes =
        (double)(allowed_bytes - min_u64(allowed_bytes, sizing->loaded_bytes));
    double bytes = sizing->byte_ns > 0 ? (double)batch_ns / sizing->byte_ns : 0;

    if (sizing->growth > 0)
        bytes = fmin(bytes, fmax(spare_bytes / sizing->growth, (double)sizing->largest_bytes));
    if (now_ns < sizing->failed_until_ns)
        bytes = fmin(bytes, (double)sizing->failed_bytes / 2);
    return (uint64_t)fmin(bytes, 0x1p62);
}
