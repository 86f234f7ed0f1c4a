/* One image step at a time, through cubatch, from one resident buffer to another. */
#include "tests/bench/client.h"
#include "tests/bench/steps.h"

#define RESULT_BYTES_MAX (2 * STEPS_PATTERN_BYTES)

/* A process keeps these from one step to the next. */
static struct client client;
static cubatch_buffer frames;
static cubatch_buffer results;
static void *region;

static bool set_up(const struct timed_step *step)
{
    static const struct through_cubatch settings;
    const uint64_t size = steps_buffer_bytes(step->quick);
    bool failed = cubatch_connect(step->socket, &client.gpu) ||
                  cubatch_buffer_alloc(client.gpu, size, &frames) ||
                  cubatch_buffer_alloc(client.gpu, size, &results) ||
                  cubatch_region_alloc(client.gpu, RESULT_BYTES_MAX, &region);

    client.settings = &settings;
    for (uint64_t at = 0; at < size && !failed; at += STEPS_PATTERN_BYTES)
        failed =
            cubatch_buffer_upload(client.gpu, frames, at, steps_pattern(), STEPS_PATTERN_BYTES);
    return !failed || load_failed("setting up", cubatch_last_error());
}

/* Each frame of a step with state belongs to a camera of its own, which is a pipeline. */
static bool make_jobs(const struct timed_step *step)
{
    client.depth = step->frames;
    for (unsigned i = 0; i < step->frames; i++) {
        struct cubatch_job *job = &client.jobs[i];

        *job = (struct cubatch_job){
            .pipeline = client.jobs[0].pipeline,
            .format = (uint8_t)step->format,
            .width = VIDEO_WIDTH,
            .height = VIDEO_HEIGHT,
            .matrix = CUBATCH_BT709,
            .input = {{.buffer = frames, .offset = i * step->in_bytes, .size = step->in_bytes}},
            .output = {.buffer = results, .offset = i * step->out_bytes, .size = step->out_bytes}};
        if ((i == 0 || step->state_bytes) &&
            cubatch_pipeline_open(client.gpu, step->text, &job->pipeline))
            return load_failed(step->text, cubatch_last_error());
    }
    return true;
}

static bool check_first_result(const struct timed_step *step)
{
    if (cubatch_buffer_download(client.gpu, results, 0, region, step->out_bytes))
        return load_failed("downloading", cubatch_last_error());
    return steps_check(step, region, 0);
}

/* While it is timed, a camera sees the same frame again and again. So it is checked before that. */
static bool check_with_state(const struct timed_step *step)
{
    struct cubatch_job before = client.jobs[1];
    struct cubatch_result result;

    before.pipeline = client.jobs[0].pipeline;
    if (cubatch_run(client.gpu, NULL, &before, &result) ||
        cubatch_run(client.gpu, NULL, &client.jobs[0], &result))
        return load_failed(step->text, cubatch_last_error());
    return check_first_result(step);
}

bool load_step_through_cubatch(struct member *member, const void *context)
{
    const struct timed_step *step = context;
    const bool is_right = (client.gpu || set_up(step)) && make_jobs(step) &&
                          (!step->state_bytes || check_with_state(step)) &&
                          client_circulate(&client, NULL) && client_circulate(&client, member) &&
                          (step->state_bytes || check_first_result(step));

    for (unsigned i = 0; is_right && i < (step->state_bytes ? step->frames : 1); i++)
        cubatch_pipeline_close(client.jobs[i].pipeline);
    return is_right;
}
