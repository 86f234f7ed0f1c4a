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

/* One input that is being streamed. The region has `window` slots, and item n uses slot n % window.
 * A slot holds the item's input, its output, and any second input. */
struct stream {
    struct stream_client *client;
    struct input input;
    struct input second;
    bool has_second;
    bool abandoned;    /* A result has failed, so later ones are not wanted. */
    struct sink *sink; /* This is NULL if the pipeline makes records. */
    char *quoted_input;
    struct cubatch_shape shape;
    uint64_t output_offset;
    uint64_t second_offset;
    uint64_t slot_bytes;
    uint64_t window;
    uint64_t submitted;
    uint64_t reaped;
    uint64_t delivered;
    bool finished[WINDOW_MAX];
    struct cubatch_result results[WINDOW_MAX];
};

int stream_client_connect(struct stream_client *client, const struct stream_settings *settings)
{
    int status = client->gpu ? CUBATCH_OK : cubatch_connect(settings->socket, &client->gpu);

    if (!status)
        status = cubatch_set_priority(client->gpu, settings->priority);
    if (!status && !client->pipeline && settings->code.path)
        status = kernel_file_load_steps(&settings->code, client->gpu, settings->pipeline,
                                        !client->is_first);
    if (!status && !client->pipeline)
        status = cubatch_pipeline_open(client->gpu, settings->pipeline, &client->pipeline);
    return status;
}

void stream_client_close(struct stream_client *client)
{
    cubatch_close(client->gpu);
    *client = (struct stream_client){0};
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
    struct stream_client *client = stream->client;
    const uint64_t items = stream->input.items_max;

    stream->output_offset = aligned(stream->input.item_bytes);
    stream->second_offset = stream->output_offset + aligned(stream->shape.size);
    stream->slot_bytes =
        items ? stream->second_offset + (stream->has_second ? stream->output_offset : 0) : 0;
    stream->slot_bytes += ALIGNMENT;
    stream->window = smaller(smaller(WINDOW_MAX, items), window_bytes / stream->slot_bytes);
    stream->window += stream->window == 0;

    uint64_t bytes = stream->window * stream->slot_bytes;
    if (bytes <= client->region_bytes)
        return true;
    /* The region grows by more than is needed, so that a series of ever larger files does not need
     * a new region for each. */
    uint64_t grown = smaller(2 * client->region_bytes + REGION_BYTES_MIN, window_bytes);
    bytes = bytes < grown ? grown : bytes;
    client->region_bytes = 0;
    if (cubatch_region_free(client->gpu, client->region) ||
        cubatch_region_alloc(client->gpu, bytes, &client->region))
        return library_failed(stream, problem);
    client->region_bytes = bytes;
    return true;
}

static uint8_t *slot_of(const struct stream *stream, uint64_t item)
{
    return (uint8_t *)stream->client->region + item % stream->window * stream->slot_bytes;
}

static bool deliver(struct stream *stream, const struct cubatch_result *result,
                    struct problem *problem)
{
    const uint8_t *output = slot_of(stream, result->tag) + stream->output_offset;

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
        if (cubatch_reap(stream->client->gpu, &result, 1, &count, -1))
            return library_failed(stream, problem);
        stream->reaped++;
        stream->results[result.tag % stream->window] = result;
        stream->finished[result.tag % stream->window] = true;
    }
    return true;
}

/* Delivers every pending result while a live source has no more data. */
static bool on_stall(void *context, struct problem *problem)
{
    struct stream *stream = context;

    stream->abandoned = !collect(stream, 0, problem);
    /* The stream remembers a failed write, and the next item checks for it. */
    (void)fflush(stdout);
    return !stream->abandoned;
}

static bool read_item(struct stream *stream, uint64_t *size, bool *got, struct problem *problem)
{
    uint8_t *slot = slot_of(stream, stream->submitted);
    uint64_t second_size = 0;
    bool got_second = false;

    if (!input_read(&stream->input, slot, size, got, problem))
        return false;
    if (!stream->has_second)
        return true;
    if (!input_read(&stream->second, slot + stream->second_offset, &second_size, &got_second,
                    problem))
        return false;
    return second_size == *size || fail(problem, "%s and %s differ in length",
                                        stream->input.source.name, stream->second.source.name);
}

static bool submit(struct stream *stream, uint64_t size, struct problem *problem)
{
    struct cubatch_job job = stream->input.job;
    uint8_t *slot = slot_of(stream, stream->submitted);

    job.tag = stream->submitted;
    job.input[0] = (struct cubatch_input){.data = slot, .size = size};
    job.output =
        (struct cubatch_output){.data = slot + stream->output_offset, .size = stream->shape.size};
    if (stream->has_second)
        job.second = (struct cubatch_input){.data = slot + stream->second_offset, .size = size};
    /* The end of plain bytes is not known in advance, so every piece says that more follows. Each
     * piece's record covers all the pieces so far. */
    if (stream->input.in_pieces && !stream->sink)
        job.flags = CUBATCH_MORE_FOLLOWS | (job.tag ? CUBATCH_CONTINUES : 0);
    /* The pipeline may still have the state of an earlier input. */
    if (job.tag == 0)
        job.flags |= CUBATCH_FIRST_FRAME;
    progress_count_item(stream->input.is_video, size);
    if (cubatch_submit(stream->client->gpu, &job, 1, NULL, -1))
        return library_failed(stream, problem);
    stream->submitted++;
    return true;
}

static bool run_items(struct stream *stream, struct problem *problem)
{
    bool readable = true;

    stream->input.source.on_stall = on_stall;
    stream->input.source.stall_context = stream;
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
    /* If the input has an error, the items before it still get their results. */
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
    /* If the first input is empty, a few bytes are still read, to detect a second input that is not
     * empty. */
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
    if (stream_client_connect(stream->client, settings))
        return library_failed(stream, problem);
    job->input[0].size = stream->input.item_bytes;
    job->pipeline = stream->client->pipeline;
    job->matrix = settings->matrix < 0 ? job->matrix : (uint32_t)settings->matrix;
    job->range = settings->range < 0 ? job->range : (uint32_t)settings->range;
    if (cubatch_describe(stream->client->gpu, NULL, job, &stream->shape))
        return library_failed(stream, problem);
    stream->quoted_input = record_quote(paths[0]);
    if (!stream->quoted_input)
        return fail(problem, "out of memory");
    return reserve(stream, settings->window_bytes, problem);
}

bool stream_client_run(struct stream_client *client, const struct stream_settings *settings,
                       char *const *paths, const char *output, struct problem *problem)
{
    struct stream stream = {
        .client = client, .has_second = settings->inputs == 2, .second.source.fd = -1};
    struct sink sink;
    bool ok = prepare(&stream, settings, paths, problem);

    if (ok && output) {
        stream.sink = &sink;
        ok = sink_create(&sink, output, settings->output_kind, &stream.input, &stream.shape,
                         problem) &&
             run_items(&stream, problem) && sink_commit(&sink, problem);
        sink_close(&sink);
    } else if (ok) {
        ok = run_items(&stream, problem);
        if (ok && stream.input.in_pieces)
            record_print(stream.quoted_input, NULL,
                         &stream.results[(stream.submitted - 1) % stream.window],
                         slot_of(&stream, stream.submitted - 1) + stream.output_offset);
    }
    /* The connection is closed if jobs are still in flight, so that their results are not mistaken
     * for the next input's. */
    if (stream.reaped != stream.submitted)
        stream_client_close(client);
    free(stream.quoted_input);
    input_close(&stream.second);
    input_close(&stream.input);
    return ok;
}
