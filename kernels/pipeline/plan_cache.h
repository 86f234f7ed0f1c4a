/* The plans that a pipeline has used lately, so that a job like an earlier one compiles nothing. */
#ifndef KERNELS_PIPELINE_PLAN_CACHE_H
#define KERNELS_PIPELINE_PLAN_CACHE_H

#include "kernels/pipeline/plan.h"

#define RECENT_PLANS 4U

/* All zeros is an empty cache. */
struct plan_cache {
    struct plan *any_length[2];        /* for bytes, and for f32 */
    struct plan *recent[RECENT_PLANS]; /* The most recently used comes first. */
};

/* The cached plan for a run of bytes or floats with no parameters, or NULL. Small items of this
 * kind come by the million, in every length. */
static inline struct plan *plan_cache_find_run(const struct plan_cache *cache, unsigned format,
                                               uint64_t size)
{
    struct plan *plan = format == FORMAT_BYTES ? cache->any_length[0]
                        : format == FORMAT_F32 ? cache->any_length[1]
                                               : NULL;

    return plan && (size & (plan->length_unit - 1U)) == 0 ? plan : NULL;
}

/* Finds or compiles a plan. It lasts until the next call, unless the caller adds to its users. */
enum status plan_cache_get(struct plan_cache *cache, const struct pipeline *pipeline,
                           const struct shape *input, const char *parameters, struct plan **plan,
                           struct error *error);

void plan_cache_clear(struct plan_cache *cache);

#endif
