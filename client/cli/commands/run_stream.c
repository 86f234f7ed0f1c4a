#include "client/cli/commands/run_stream.h"

#include "client/cli/commands/run_progress.h"
#include "client/cli/formats/records.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW_MAX 8U
#define ALIGNMENT 256U
#define REGION_BYTES_MIN (UINT64_C(64) << 10)

/* Item n uses place n % window of the region: its input, its output, and any second input. */
struct stream {
    struct streamer *streamer;
    struct input input;
    struct input second;
    bool has_second;
    bool abandoned;    /* a result has failed, so later ones are not wanted */
    struct sink *sink; /* NULL for records */
    char *quoted_input;
    struct cubatch_shape shape;
    uint64_t output_offset;
    uint64_t second_offset;
    uint64_t place_bytes;
    uint64_t window;
    uint64_t submitted;
    uint64_t reaped;
    uint64_t delivered;
    bool finished[WINDOW_MAX];
    struct cubatch_result results[WINDOW_MAX];
};

int streamer_connect(struct streamer *streamer, const struct stream_settings *settings)
{
    int status = streamer->gpu ? CUBATCH_OK : cubatch_connect(settings->socket, &streamer->gpu);

    if (!status)
        status = cubatch_set_priority(streamer->gpu, settings->priority);
    if (!status && !streamer->pipeline && settings->code.path)
        status = code_load_steps(&settings->code, streamer->gpu, settings->pipeline,
                                 !streamer->is_first);
    if (!status && !streamer->pipeline)
        status = cubatch_pipeline_open(streamer->gpu, settings->pipeline, &streamer->pipeline);
    return status;
}

void streamer_close(struct streamer *streamer)
{
    cubatch_close(streamer->gpu);
    *streamer = (struct streamer){0};
}

static bool library_failed(const struct stream *stream, struct problem *problem)
{
    return fail(problem, "%s: %s", stream->input.source.name, cubatch_last_error());
}

static uint64_t aligned(uint64_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool reserve(struct stream *stream, uint64_t window_bytes, struct problem *problem)
{
    struct streamer *streamer = stream->streamer;
    const uint64_t items = stream->input.items_max;

    stream->output_offset = aligned(stream->input.item_bytes);
    stream->second_offset = stream->output_offset + aligned(stream->shape.size);
    stream->place_bytes =
        items ? stream->second_offset + (stream->has_second ? stream->output_offset : 0) : 0;
    stream->place_bytes += ALIGNMENT;
    stream->window = smaller(smaller(WINDOW_MAX, items), window_bytes / stream->place_bytes);
    stream->window += stream->window == 0;

    uint64_t bytes = stream->window * stream->place_bytes;
    if (bytes <= streamer->region_bytes)
        return true;
    /* Growing ahead spares a run of ever larger files a new region each. */
    uint64_t ahead = smaller(2 * streamer->region_bytes + REGION_BYTES_MIN, window_bytes);
    bytes = bytes < ahead ? ahead : bytes;
    streamer->region_bytes = 0;
    if (cubatch_region_free(streamer->gpu, streamer->region) ||
        cubatch_region_alloc(streamer->gpu, bytes, &streamer->region))
        return library_failed(stream, problem);
    streamer->region_bytes = bytes;
    return true;
}

static uint8_t *place_of(const struct stream *stream, uint64_t item)
{
    return (uint8_t *)stream->streamer->region + item % stream->window * stream->place_bytes;
}

static bool deliver(struct stream *stream, const struct cubatch_result *result,
                    struct problem *problem)
{
    const uint8_t *output = place_of(stream, result->tag) + stream->output_offset;

    if (result->status && stream->input.is_video)
        return fail(problem, "frame %" PRIu64 " of %s: %s", result->tag, stream->input.source.name,
                    result->message);
    if (result->status)
        return fail(problem, "%s: %s", stream->input.source.name, result->message);
    if (stream->sink)
        return sink_append(stream->sink, output, result->shape.size, problem);
    if (!stream->input.in_pieces)
        record_print(stream->quoted_input, stream->input.is_video ? &result->tag : NULL, result,
                     output);
    return true;
}

/* Delivers results in order until no more than `left` items are undelivered. */
static bool collect(struct stream *stream, uint64_t left, struct problem *problem)
{
    while (stream->submitted - stream->delivered > left) {
        const uint64_t next = stream->delivered % stream->window;
        struct cubatch_result result;
        size_t count = 0;

        if (stream->finished[next]) {
            stream->finished[next] = false;
            stream->delivered++;
            if (!deliver(stream, &stream->results[next], problem))
                return false;
            continue;
        }
        if (cubatch_reap(stream->streamer->gpu, &result, 1, &count, -1))
            return library_failed(stream, problem);
        stream->reaped++;
        stream->results[result.tag % stream->window] = result;
        stream->finished[result.tag % stream->window] = true;
    }
    return true;
}

/* A live source gets its answers while it has nothing more. */
static bool on_stall(void *listener, struct problem *problem)
{
    struct stream *stream = listener;

    stream->abandoned = !collect(stream, 0, problem);
    /* A failure stays on the stream, for the next item to find. */
    (void)fflush(stdout);
    return !stream->abandoned;
}

static bool read_item(struct stream *stream, uint64_t *size, bool *got, struct problem *problem)
{
    uint8_t *place = place_of(stream, stream->submitted);
    uint64_t second_size = 0;
    bool got_second = false;

    if (!input_read(&stream->input, place, size, got, problem))
        return false;
    if (!stream->has_second)
        return true;
    if (!input_read(&stream->second, place + stream->second_offset, &second_size, &got_second,
                    problem))
        return false;
    return second_size == *size || fail(problem, "%s and %s differ in length",
                                        stream->input.source.name, stream->second.source.name);
}

static bool submit(struct stream *stream, uint64_t size, struct problem *problem)
{
    struct cubatch_job job = stream->input.job;
    uint8_t *place = place_of(stream, stream->submitted);

    job.tag = stream->submitted;
    job.input[0] = (struct cubatch_input){.data = place, .size = size};
    job.output =
        (struct cubatch_output){.data = place + stream->output_offset, .size = stream->shape.size};
    if (stream->has_second)
        job.second = (struct cubatch_input){.data = place + stream->second_offset, .size = size};
    /* Where plain bytes end is not known ahead. Each piece's record covers all so far. */
    if (stream->input.in_pieces && !stream->sink)
        job.flags = CUBATCH_MORE_FOLLOWS | (job.tag ? CUBATCH_CONTINUES : 0);
    /* The pipeline may have had another input before. */
    if (job.tag == 0)
        job.flags |= CUBATCH_FIRST_FRAME;
    progress_count_item(stream->input.is_video, size);
    if (cubatch_submit(stream->streamer->gpu, &job, 1, NULL, -1))
        return library_failed(stream, problem);
    stream->submitted++;
    return true;
}

static bool pump(struct stream *stream, struct problem *problem)
{
    bool readable = true;

    stream->input.source.on_stall = on_stall;
    stream->input.source.listener = stream;
    for (bool got = true; got && readable;) {
        uint64_t size = 0;

        if (!collect(stream, stream->window - 1, problem))
            return false;
        if (ferror(stdout))
            return fail(problem, "%s is abandoned, as its records cannot be written",
                        stream->input.source.name);
        readable = read_item(stream, &size, &got, problem);
        if (readable && got && !submit(stream, size, problem))
            return false;
    }
    /* What came before a fault in the input is still answered. */
    return !stream->abandoned && collect(stream, 0, problem) && readable;
}

static bool open_inputs(struct stream *stream, char *const *paths,
                        const struct input_settings *settings, struct problem *problem)
{
    const struct input *first = &stream->input;
    struct input *second = &stream->second;

    if (!input_open(&stream->input, paths[0], settings, problem))
        return false;
    if (!stream->has_second)
        return true;
    if (!input_open(second, paths[1], settings, problem))
        return false;
    if (first->job.width || second->job.width || first->is_video != second->is_video)
        return fail(problem,
                    "%s and %s: a pair is two arrays or files of float32, not video or images",
                    paths[0], paths[1]);
    if (first->kind == INPUT_NPY && second->kind == INPUT_NPY &&
        (first->array.rank != second->array.rank ||
         memcmp(first->array.shape, second->array.shape, sizeof first->array.shape) != 0))
        return fail(problem, "%s and %s differ in shape", paths[0], paths[1]);
    /* An empty first must still notice a second that is not. */
    stream->input.item_bytes += first->item_bytes || second->kind == INPUT_NPY ? 0 : sizeof(float);
    second->item_bytes = first->item_bytes;
    return true;
}

static bool prepare(struct stream *stream, const struct stream_settings *settings,
                    char *const *paths, struct problem *problem)
{
    struct cubatch_job *job = &stream->input.job;

    if (!open_inputs(stream, paths, &settings->input, problem))
        return false;
    if (streamer_connect(stream->streamer, settings))
        return library_failed(stream, problem);
    job->input[0].size = stream->input.item_bytes;
    job->pipeline = stream->streamer->pipeline;
    job->matrix = settings->matrix < 0 ? job->matrix : (uint32_t)settings->matrix;
    job->range = settings->range < 0 ? job->range : (uint32_t)settings->range;
    if (cubatch_describe(stream->streamer->gpu, NULL, job, &stream->shape))
        return library_failed(stream, problem);
    stream->quoted_input = record_quote(paths[0]);
    if (!stream->quoted_input)
        return fail(problem, "out of memory");
    return reserve(stream, settings->window_bytes, problem);
}

bool streamer_run(struct streamer *streamer, const struct stream_settings *settings,
                  char *const *paths, const char *output, struct problem *problem)
{
    struct stream stream = {
        .streamer = streamer, .has_second = settings->inputs == 2, .second.source.fd = -1};
    struct sink sink;
    bool ok = prepare(&stream, settings, paths, problem);

    if (ok && output) {
        stream.sink = &sink;
        ok = sink_create(&sink, output, settings->output_kind, &stream.input, &stream.shape,
                         problem) &&
             pump(&stream, problem) && sink_commit(&sink, problem);
        sink_close(&sink);
    } else if (ok) {
        ok = pump(&stream, problem);
        if (ok && stream.input.in_pieces)
            record_print(stream.quoted_input, NULL,
                         &stream.results[(stream.submitted - 1) % stream.window],
                         place_of(&stream, stream.submitted - 1) + stream.output_offset);
    }
    /* Jobs still in flight must not be taken for the next input's. */
    if (stream.reaped != stream.submitted)
        streamer_close(streamer);
    free(stream.quoted_input);
    input_close(&stream.second);
    input_close(&stream.input);
    return ok;
}
