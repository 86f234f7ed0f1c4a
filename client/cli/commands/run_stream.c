#include "client/cli/commands/run_stream.h"

#include "client/cli/commands/run_window.h"
#include "client/cli/formats/quote.h"
#include "client/cli/paths.h"

#include <errno.h>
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

/* `array` counts the pipeline's arrays, without its records. */
static bool create_sink(const struct stream *stream, const struct task *task, size_t array,
                        struct stream_output *output, struct problem *problem)
{
    const struct stream_settings *settings = stream->settings;

    if (settings->stacks)
        return sink_create_row(output->sink, &settings->stacks[array], task->number, &stream->input,
                               &output->shape, problem);
    if (settings->makes_folders && !make_folders(task->outputs[array])) {
        *output->sink = (struct sink){.file.fd = -1};
        return fail(problem, "cannot make the folder for %s: %s", task->outputs[array],
                    strerror(errno));
    }
    return sink_create(output->sink, task->outputs[array], settings->output_kind, &stream->input,
                       &output->shape, problem);
}

/* Runs the items, and gives the output files their names once all are whole. */
static bool run_to_outputs(struct window *window, const struct task *task, struct sink *sinks,
                           struct problem *problem)
{
    struct stream *stream = window->stream;
    const struct pipeline_outline *pipeline = &stream->settings->outline;
    size_t created = 0;
    bool ok = window_open(window, problem);

    for (size_t i = 0; i < pipeline->result_count && ok; i++) {
        if (pipeline->results[i].is_record)
            continue;
        stream->outputs[i].sink = &sinks[created];
        ok = create_sink(stream, task, created++, &stream->outputs[i], problem);
    }
    ok = ok && run_items(window, task->inputs, problem);
    for (size_t i = 0; i < created; i++) {
        ok = ok && sink_commit(&sinks[i], problem);
        sink_close(&sinks[i]);
    }
    return ok;
}

static bool run_with_fallback(struct stream *stream, const struct task *task, struct sink *sinks,
                              struct problem *problem)
{
    struct window window = {.stream = stream};

    if (run_to_outputs(&window, task, sinks, problem))
        return true;
    return window.is_declined && input_use_ffmpeg(&stream->input, problem) &&
           run_to_outputs(&window, task, sinks, problem);
}

/* Gathers the line of a still image, which is printed when the image's turn comes. */
static bool run_in_turn(struct stream *stream, const struct task *task, struct sink *sinks,
                        struct problem *problem)
{
    char *line = NULL;
    size_t size = 0;
    FILE *gathered = stream->printer.stream = open_memstream(&line, &size);
    bool ok =
        gathered ? run_with_fallback(stream, task, sinks, problem) : fail(problem, "out of memory");

    if (gathered && fclose(gathered) != 0) {
        ok = fail(problem, "out of memory");
        free(line);
        line = NULL;
    }
    order_settle(task->turn, line);
    return ok;
}

static bool is_refusal(const struct stream *stream)
{
    return stream->settings->input.has_model &&
           (stream->status == CUBATCH_BAD_SHAPE || stream->status == CUBATCH_BAD_PIPELINE ||
            stream->status == CUBATCH_BAD_MODEL || stream->status == CUBATCH_NO_MEMORY ||
            stream->status == CUBATCH_TIMEOUT);
}

enum stream_outcome stream_run(struct client *client, const struct stream_settings *settings,
                               const struct task *task, struct problem *problem)
{
    const struct pipeline_outline *pipeline = &settings->outline;
    struct sink sinks[CUBATCH_RESULTS_MAX];
    struct stream stream = {.client = client,
                            .settings = settings,
                            .has_second = pipeline->inputs == 2,
                            .has_records = pipeline->array_count < pipeline->result_count,
                            .printer = {stdout, quote_for_json(task->inputs[0]), settings->labels},
                            .second.source.fd = -1};
    bool ok = open_inputs(&stream, task, problem) &&
              (stream.printer.quoted_input || fail(problem, "out of memory"));

    if (ok && task->turn && stream.has_records && stream.input.job.width &&
        !stream.input.is_video) {
        ok = run_in_turn(&stream, task, sinks, problem);
    } else {
        if (task->turn)
            order_settle(task->turn, NULL);
        ok = ok && run_with_fallback(&stream, task, sinks, problem);
    }
    free(stream.printer.quoted_input);
    input_close(&stream.second);
    input_close(&stream.input);
    return ok ? STREAM_DONE : is_refusal(&stream) ? STREAM_REFUSED : STREAM_FAILED;
}
