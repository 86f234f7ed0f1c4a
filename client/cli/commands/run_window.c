#include "client/cli/commands/run_window.h"

#include "client/cli/commands/run_layout.h"
#include "client/cli/formats/input_video.h"
#include "client/cli/io.h"
#include "client/cli/stop.h"

#include <inttypes.h>
#include <string.h>

static const char *name_of(const struct window *window)
{
    return window->stream->input.source.name;
}

/* Counts a lost connection, and returns whether the input gets another try. */
static bool may_retry(struct window *window, int status)
{
    return status == CUBATCH_DISCONNECTED && ++window->losses < LOSSES_MAX;
}

static bool library_failed(const struct window *window, int status, struct problem *problem)
{
    window->stream->status = status;
    if (status == CUBATCH_DISCONNECTED)
        return fail(
            problem,
            "%s: the daemon has stopped %u times with no progress on this input: see its log",
            name_of(window), LOSSES_MAX);
    return fail(problem, "%s: %s", name_of(window), pool_explain(status));
}

/* Returns whether an error is the daemon's refusal to decode a photo that may well be sound. If so,
 * it describes that in `problem`. */
static bool note_declined(struct window *window, int status, const char *message,
                          struct problem *problem)
{
    const struct stream *stream = window->stream;
    /* The user's text was accepted, so if it does not open, the fault is in the added step. */
    const bool lacks_step = status == CUBATCH_BAD_PIPELINE &&
                            !stream->client->lease.photo_pipelines[stream->input.needs_rgb];

    window->is_declined = stream->input.kind == INPUT_PHOTO && !stream->settings->input.decodes &&
                          (status == CUBATCH_UNSUPPORTED || status == CUBATCH_DENIED ||
                           status == CUBATCH_LIMIT || lacks_step);
    if (window->is_declined)
        problem_format(problem, "%s: %s", name_of(window),
                       lacks_step ? "the daemon has no decode step: upgrade cubatchd" : message);
    return window->is_declined;
}

/* No job may be in flight. */
static bool make_slots(struct window *window, struct problem *problem)
{
    struct stream *stream = window->stream;

    stream->first_job = window->submitted;
    for (;;) {
        int status = client_connect(stream->client, stream->settings);

        if (!status) {
            status = layout_choose(stream);
            if (note_declined(window, status, cubatch_last_error(), problem))
                return false;
        }
        if (!status)
            status = client_reserve(stream->client, stream->settings,
                                    stream->window * stream->slot_bytes);
        if (!may_retry(window, status))
            return !status || library_failed(window, status, problem);
        client_close(stream->client);
    }
}

bool window_open(struct window *window, struct problem *problem)
{
    *window = (struct window){
        .stream = window->stream, .delivered = window->delivered, .losses = window->losses};
    return make_slots(window, problem);
}

/* The connection may be shared, so the jobs are waited for. Closing it would end others' too. */
static void cancel_uncollected(struct window *window)
{
    struct connection *connection = window->stream->client->lease.connection;

    for (uint64_t number = window->collected; number < window->submitted; number++)
        connection_cancel(connection, &job_at(window->stream, number)->ticket);
    for (uint64_t number = window->collected; number < window->submitted; number++)
        connection_wait(connection, &job_at(window->stream, number)->ticket);
}

/* Returns whether a job's result depends on the jobs before it. */
static bool builds_on_earlier_jobs(const struct stream *stream)
{
    return cubatch_pipeline_keeps_state(stream->client->lease.pipeline) ||
           (stream->input.in_pieces && stream->has_records);
}

/* Moves the uncollected jobs to a new connection. */
static bool recover(struct window *window, struct problem *problem)
{
    struct stream *stream = window->stream;
    struct client old = {0};
    int status = CUBATCH_DISCONNECTED;

    cancel_uncollected(window);
    /* The wait may be long, so the records so far go out first. The next write sees any failure. */
    (void)flush_output();
    while (may_retry(window, status)) {
        if (window->collected > stream->first_job && builds_on_earlier_jobs(stream)) {
            problem_format(problem, "%s: the daemon has stopped, and has lost %s", name_of(window),
                           stream->input.in_pieces ? "its totals so far" : "the pipeline's state");
            window->has_lost_state = !stream->task->is_followed || !stream->input.is_video;
            if (window->has_lost_state)
                return false;
            print_error("warning: %s", problem->text);
            stream->first_job = window->collected;
        }
        status = client_reconnect(stream->client, stream->settings, &old);
    }
    if (status)
        return library_failed(window, status, problem);
    if (window->is_reading && !window->old.region)
        window->old = old;
    else
        client_close(&old);
    for (uint64_t number = window->collected; number < window->submitted; number++)
        job_submit(stream, job_at(stream, number));
    return true;
}

static bool job_failed(struct window *window, const struct pending_job *job,
                       struct problem *problem)
{
    const char *message = job->ticket.result.message;

    if (note_declined(window, job->ticket.result.status, message, problem))
        return false;
    window->stream->status = job->ticket.result.status;
    if (!window->stream->input.is_video)
        return fail(problem, "%s: %s", name_of(window), message);
    return fail(problem, "frame %" PRIu64 " of %s: %s",
                window->stream->first_frame + job->first_item, name_of(window), message);
}

/* Takes results in order until no more than `left` jobs are uncollected. */
static bool collect(struct window *window, uint64_t left, struct problem *problem)
{
    struct stream *stream = window->stream;

    while (window->submitted - window->collected > left) {
        struct pending_job *job = job_at(stream, window->collected);

        connection_wait(stream->client->lease.connection, &job->ticket);
        if (job->ticket.result.status == CUBATCH_DISCONNECTED) {
            if (!recover(window, problem))
                return false;
            continue;
        }
        if (job->ticket.result.status)
            return job_failed(window, job, problem);
        if (window->collected++ < window->delivered)
            continue;
        window->delivered++;
        window->losses = 0;
        if (!job_deliver(stream, job, problem))
            return false;
    }
    return true;
}

/* Delivers every pending result while a live source has no more data. */
static bool on_stall(void *context, struct problem *problem)
{
    struct window *window = context;

    if (!window->abandoned)
        window->abandoned =
            !collect(window, 0, &window->stall_problem) ||
            !(flush_output() || fail(&window->stall_problem, "the records cannot be written"));
    return !window->abandoned || fail(problem, "%s", window->stall_problem.text);
}

static bool read_next(struct window *window, bool *got, struct problem *problem)
{
    struct stream *stream = window->stream;
    const uint8_t *slot = job_slot(stream, window->submitted);

    window->is_reading = true;
    const bool read = job_read(stream, window->submitted, got, problem);
    window->is_reading = false;
    if (window->old.region) {
        memcpy(job_slot(stream, window->submitted), slot, stream->slot_bytes);
        client_close(&window->old);
    }
    return read;
}

static bool run_jobs(struct window *window, struct problem *problem)
{
    struct stream *stream = window->stream;
    bool readable = true;

    for (bool got = true; got && readable;) {
        struct pending_job *job = job_at(stream, window->submitted);

        if (!collect(window, stream->window - 1, problem))
            return false;
        /* A live input that is stopped fails in its next read, and keeps its results so far. */
        if (stop_is_requested() && (stream->input.source.is_file || !stop_is_signalled()))
            return fail(problem, "%s is abandoned", name_of(window));
        readable = read_next(window, &got, problem);
        if (window->abandoned)
            return fail(problem, "%s", window->stall_problem.text);
        if (readable && got) {
            if (window->submitted++ == 0)
                job_warn_of_misreading(stream, job);
            job_submit(stream, job);
        }
    }

    /* If the input has an error, the items before it still get their results. */
    struct problem later;
    if (!collect(window, 0, &later))
        return fail(problem, "%s", later.text);
    stream->input_failed = !readable;
    return readable;
}

bool window_run(struct window *window, struct problem *problem)
{
    struct stream *stream = window->stream;

    stream->input.source.on_stall = stream->second.source.on_stall = on_stall;
    stream->input.source.stall_context = stream->second.source.stall_context = window;
    for (bool has_more = true; has_more;) {
        if (!run_jobs(window, problem)) {
            cancel_uncollected(window);
            return false;
        }
        has_more = input_change_shape(&stream->input);
        if (has_more && !make_slots(window, problem))
            return false;
    }
    return !stream->has_records || !stream->input.in_pieces ||
           job_print_records(stream, job_at(stream, window->submitted - 1), problem);
}
