#include "client/cli/commands/run_stream.h"

#include "client/cli/commands/run_window.h"

#include <stdlib.h>
#include <string.h>

static bool match_pair(struct stream *stream, char *const *paths, struct problem *problem)
{
    const struct input *first = &stream->input;
    struct input *second = &stream->second;

    if (first->job.width || second->job.width || first->is_video != second->is_video)
        return fail(problem,
                    "%s and %s: a pair is two arrays or files of float32, not video or images",
                    paths[0], paths[1]);
    if (first->kind == INPUT_NPY && second->kind == INPUT_NPY &&
        (first->array.rank != second->array.rank ||
         memcmp(first->array.shape, second->array.shape, sizeof first->array.shape) != 0))
        return fail(problem, "%s and %s differ in shape", paths[0], paths[1]);
    /* If the first input is empty, a few bytes are still read, to detect a second input that is not
     * empty. */
    stream->input.item_bytes += first->item_bytes || second->kind == INPUT_NPY ? 0 : sizeof(float);
    second->item_bytes = first->item_bytes;
    return true;
}

static bool open_inputs(struct stream *stream, const struct task *task, struct problem *problem)
{
    const struct input_settings *settings = &stream->settings->input;

    if (!input_open(&stream->input, task->inputs[0], task->fd, settings, problem))
        return false;
    return !stream->has_second ||
           (input_open(&stream->second, task->inputs[1], -1, settings, problem) &&
            match_pair(stream, task->inputs, problem));
}

/* If this fails, it adds its reason to the one that is in `problem`. */
static bool rewind_inputs(struct stream *stream, char *const *paths, struct problem *problem)
{
    const struct input_settings *settings = &stream->settings->input;
    const struct problem loss = *problem;
    struct problem reason;

    if (input_rewind(&stream->input, paths[0], settings, &reason) &&
        (!stream->has_second || (input_rewind(&stream->second, paths[1], settings, &reason) &&
                                 match_pair(stream, paths, &reason))))
        return true;
    return fail(problem, "%s, and %s", loss.text, reason.text);
}

/* If the daemon loses what it kept between jobs, the inputs are run again from their start. */
static bool run_items(struct window *window, char *const *paths, struct problem *problem)
{
    while (!window_run(window, problem)) {
        if (!window->has_lost_state)
            return false;
        client_close(window->stream->client);
        if (!rewind_inputs(window->stream, paths, problem) || !window_open(window, problem))
            return false;
    }
    return true;
}

/* Runs the items, and gives the output files their names once all are whole. */
static bool run_to_outputs(struct stream *stream, const struct task *task, struct sink *sinks,
                           struct problem *problem)
{
    const struct pipeline_outline *pipeline = &stream->settings->outline;
    struct window window = {.stream = stream};
    size_t created = 0;
    bool ok = window_open(&window, problem);

    for (size_t i = 0; i < pipeline->result_count && ok; i++) {
        struct stream_output *output = &stream->outputs[i];

        if (pipeline->results[i].is_record)
            continue;
        output->sink = &sinks[created];
        ok = sink_create(output->sink, task->outputs[created++], stream->settings->output_kind,
                         &stream->input, &output->shape, problem);
    }
    ok = ok && run_items(&window, task->inputs, problem);
    for (size_t i = 0; i < created; i++) {
        ok = ok && sink_commit(&sinks[i], problem);
        sink_close(&sinks[i]);
    }
    return ok;
}

bool stream_run(struct client *client, const struct stream_settings *settings,
                const struct task *task, struct problem *problem)
{
    const struct pipeline_outline *pipeline = &settings->outline;
    struct sink sinks[CUBATCH_RESULTS_MAX];
    struct stream stream = {.client = client,
                            .settings = settings,
                            .has_second = pipeline->inputs == 2,
                            .has_records = pipeline->array_count < pipeline->result_count,
                            .quoted_input = record_quote(task->inputs[0]),
                            .second.source.fd = -1};
    const bool ok = open_inputs(&stream, task, problem) &&
                    (stream.quoted_input || fail(problem, "out of memory")) &&
                    run_to_outputs(&stream, task, sinks, problem);

    free(stream.quoted_input);
    input_close(&stream.second);
    input_close(&stream.input);
    return ok;
}
