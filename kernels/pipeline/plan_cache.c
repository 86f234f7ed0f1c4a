#include "kernels/pipeline/plan_cache.h"

#include <string.h>

/* Whether each step's output is either as long as its input, or of a fixed size. */
static bool takes_any_length(const struct pipeline *pipeline)
{
    for (unsigned i = 0; i < pipeline->step_count; i++)
        if (!pipeline->steps[i].kind->streams && !pipeline->steps[i].kind->runs_user_code)
            return false;
    return pipeline->parameter_count == 0;
}

static struct plan *get_any_length(struct plan_cache *cache, const struct pipeline *pipeline,
                                   const struct shape *input)
{
    struct plan **cached = &cache->any_length[input->format == FORMAT_F32];

    if (!*cached && takes_any_length(pipeline)) {
        const struct shape any = shape_make_run(input->format, ANY_LENGTH);
        struct error unused;

        /* If this fails, so does the plan for the exact length, with a better message. */
        (void)plan_compile(pipeline, &any, "", cached, &unused);
    }
    return plan_cache_find_run(cache, input->format, input->size);
}

enum status plan_cache_get(struct plan_cache *cache, const struct pipeline *pipeline,
                           const struct shape *input, const char *parameters, struct plan **plan,
                           struct error *error)
{
    struct plan **recent = cache->recent;
    unsigned at = 0;

    if (shape_family(input) == FAMILY_BYTES && !*parameters &&
        (*plan = get_any_length(cache, pipeline, input)))
        return STATUS_OK;
    while (at < RECENT_PLANS && !(recent[at] && strcmp(recent[at]->parameters, parameters) == 0 &&
                                  shapes_match(&recent[at]->input, input)))
        at++;
    if (at < RECENT_PLANS)
        *plan = recent[at];
    else if (plan_compile(pipeline, input, parameters, plan, error))
        return error_status(error);
    else
        plan_release(recent[--at]);
    for (; at; at--)
        recent[at] = recent[at - 1];
    recent[0] = *plan;
    return STATUS_OK;
}

void plan_cache_clear(struct plan_cache *cache)
{
    plan_release(cache->any_length[0]);
    plan_release(cache->any_length[1]);
    for (unsigned i = 0; i < RECENT_PLANS; i++)
        plan_release(cache->recent[i]);
    *cache = (struct plan_cache){0};
}
