#include "daemon/supervisor/server/sampler.h"

#include "daemon/supervisor/session/uv_status.h"

static void sample_if_active(uv_timer_t *timer)
{
    struct sampler *sampler = container_of(timer, struct sampler, timer);
    const struct command_context *context = sampler->context;
    const struct counters *counters = context->manager->counters;
    /* A new handle counts too, because jobs usually follow it, and those wake only the worker. */
    const uint64_t activity =
        counter_get(&counters->batches_launched) + context->sessions->totals.handle_serial;

    if (activity == sampler->activity)
        return;
    usage_table_sample(&context->users->usage, counters->users, clock_now_ns());
    /* If the timer does not start, the next turn of the loop tries again. */
    if (uv_timer_start(timer, sample_if_active, USAGE_PERIOD_NS / NS_PER_MS, 0) == 0)
        sampler->activity = activity;
}

static void before_sleep(uv_prepare_t *handle)
{
    struct sampler *sampler = container_of(handle, struct sampler, before_sleep);

    if (!uv_is_active((uv_handle_t *)&sampler->timer))
        sample_if_active(&sampler->timer);
}

enum status sampler_start(struct sampler *sampler, const struct command_context *context,
                          struct error *error)
{
    *sampler =
        (struct sampler){.context = context, .activity = context->sessions->totals.handle_serial};
    if (status_from_uv(uv_timer_init(context->loop, &sampler->timer), "make a timer", error) ||
        status_from_uv(uv_prepare_init(context->loop, &sampler->before_sleep), "watch the loop",
                       error))
        return error_status(error);
    uv_unref((uv_handle_t *)&sampler->timer);
    uv_unref((uv_handle_t *)&sampler->before_sleep);
    return status_from_uv(uv_prepare_start(&sampler->before_sleep, before_sleep), "watch the loop",
                          error);
}
