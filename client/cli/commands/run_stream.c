#include "client/cli/commands/run_stream.h"

#include "client/cli/commands/run_progress.h"
#include "client/cli/commands/run_warnings.h"
#include "client/cli/formats/input_array.h"
#include "client/cli/formats/records.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW_MAX 8U
#define STACK_ITEMS_MAX 4096U
#define STACK_BYTES_MAX (UINT64_C(2) << 20) /* of its inputs and results together */
#define ALIGNMENT 256U
#define REGION_BYTES_MIN (UINT64_C(64) << 10)

/* A job that is in flight, or whose results wait for their turn. */
struct pending_job {
    bool finished;
    uint64_t first_item;
    uint32_t items;
    struct cubatch_result result;
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX]; /* Only a job with several results asks. */
};

/* Where one of the pipeline's results goes. */
struct stream_output {
    struct cubatch_shape shape; /* This is the shape for one item, or for a piece of full size. */
    uint64_t offset;            /* in a slot */
    uint64_t room;
    struct sink *sink; /* This is NULL for a record. */
};

/* One input that is being streamed. The region has `window` slots, and job n uses slot n % window.
 * A slot holds the job's input, its outputs, and any second input. */
struct stream {
    struct stream_client *client;
    const struct stream_settings *settings;
    struct input input;
    struct input second;
    bool has_second;
    bool has_records;
    bool abandoned; /* A result has failed, so later ones are not wanted. */
    char *quoted_input;
    uint32_t stack_max; /* This is 0 unless the jobs are stacks. */
    struct stream_output outputs[CUBATCH_RESULTS_MAX];
    uint64_t second_offset;
    uint64_t slot_bytes;
    uint64_t window;
    uint64_t submitted;
    uint64_t reaped;
    uint64_t delivered;
    struct pending_job pending[WINDOW_MAX];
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

/* Decides whether the frames of an array go in stacks, and returns how many items a job may have. A
 * user's kernel gets single frames, so that a fault fails only the frames from there on. */
static uint64_t choose_stack(struct stream *stream, uint64_t window_bytes)
{
    const struct stream_settings *settings = stream->settings;
    uint64_t item_bytes = stream->input.item_bytes * settings->outline.inputs;

    if (stream->input.kind != INPUT_NPY || !stream->input.is_video || settings->code.path ||
        !settings->outline.daemon_has_stacks)
        return 1;
    for (size_t i = 0; i < settings->outline.result_count; i++)
        item_bytes += stream->outputs[i].shape.size;

    const uint64_t items =
        smaller(smaller(STACK_ITEMS_MAX, stream->input.items_max),
                smaller(STACK_BYTES_MAX, window_bytes / WINDOW_MAX) / item_bytes);
    stream->stack_max = items > 1 ? (uint32_t)items : 0;
    return items > 1 ? items : 1;
}

/* Lays out a slot, and returns how many jobs the input may need. */
static uint64_t lay_out_slot(struct stream *stream, uint64_t window_bytes)
{
    const uint64_t items = choose_stack(stream, window_bytes);
    const uint64_t input_bytes = aligned(items * stream->input.item_bytes);
    uint64_t end = input_bytes;

    for (size_t i = 0; i < stream->settings->outline.result_count; i++) {
        struct stream_output *output = &stream->outputs[i];

        output->offset = end;
        output->room = items * output->shape.size;
        end += aligned(output->room);
    }
    stream->second_offset = end;
    stream->slot_bytes =
        ALIGNMENT + (stream->input.items_max ? end + (stream->has_second ? input_bytes : 0) : 0);
    return stream->input.items_max / items + (stream->input.items_max % items != 0);
}

static bool reserve(struct stream *stream, uint64_t window_bytes, struct problem *problem)
{
    struct stream_client *client = stream->client;
    const uint64_t jobs = lay_out_slot(stream, window_bytes);

    stream->window = smaller(smaller(WINDOW_MAX, jobs), window_bytes / stream->slot_bytes);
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

static uint8_t *slot_of(const struct stream *stream, uint64_t job)
{
    return (uint8_t *)stream->client->region + job % stream->window * stream->slot_bytes;
}

/* Returns the bytes of each item's result. That is 0 for a record that is only in `job->result`. */
static uint64_t result_bytes(const struct stream *stream, const struct pending_job *job,
                             size_t index)
{
    return stream->settings->outline.result_count > 1 ? job->layouts[index].size
           : stream->stack_max                        ? stream->outputs[0].shape.size
                                                      : job->result.shape.size;
}

static const void *result_of(const struct stream *stream, const struct pending_job *job,
                             size_t index, uint32_t item)
{
    const uint64_t size = result_bytes(stream, job, index);

    return size ? slot_of(stream, job->result.tag) + stream->outputs[index].offset + item * size
                : (const void *)&job->result.record;
}

static bool print_records(const struct stream *stream, const struct pending_job *job, uint32_t item,
                          struct problem *problem)
{
    const struct pipeline_outline *pipeline = &stream->settings->outline;
    const uint64_t frame = job->first_item + item;
    const void *results[CUBATCH_RESULTS_MAX];

    for (size_t i = 0; i < pipeline->result_count; i++)
        results[i] = result_of(stream, job, i, item);
    return records_print(stream->quoted_input, stream->input.is_video ? &frame : NULL,
                         pipeline->results, results, pipeline->result_count, problem);
}

static bool job_failed(const struct stream *stream, const struct pending_job *job,
                       struct problem *problem)
{
    const char *name = stream->input.source.name;

    if (!stream->input.is_video)
        return fail(problem, "%s: %s", name, job->result.message);
    return fail(problem, "frame %" PRIu64 " of %s: %s", job->first_item, name, job->result.message);
}

static bool deliver(struct stream *stream, const struct pending_job *job, struct problem *problem)
{
    if (job->result.status)
        return job_failed(stream, job, problem);
    for (uint32_t item = 0; item < job->items; item++)
        if (stream->has_records && !stream->input.in_pieces &&
            !print_records(stream, job, item, problem))
            return false;
    for (size_t i = 0; i < stream->settings->outline.result_count; i++)
        if (stream->outputs[i].sink &&
            !sink_append(stream->outputs[i].sink, result_of(stream, job, i, 0),
                         result_bytes(stream, job, i), job->items, problem))
            return false;
    return true;
}

/* Delivers results in order until no more than `left` jobs are undelivered. */
static bool collect(struct stream *stream, uint64_t left, struct problem *problem)
{
    while (stream->submitted - stream->delivered > left) {
        struct pending_job *next = &stream->pending[stream->delivered % stream->window];
        struct cubatch_result result;
        size_t count = 0;

        if (next->finished) {
            next->finished = false;
            stream->delivered++;
            if (!deliver(stream, next, problem))
                return false;
            continue;
        }
        if (cubatch_reap(stream->client->gpu, &result, 1, &count, -1))
            return library_failed(stream, problem);
        stream->reaped++;
        stream->pending[result.tag % stream->window].result = result;
        stream->pending[result.tag % stream->window].finished = true;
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

static bool read_job(struct stream *stream, uint64_t *size, bool *got, struct problem *problem)
{
    uint8_t *slot = slot_of(stream, stream->submitted);
    uint64_t second_size = 0;
    bool got_second = false;

    /* A stack takes only the frames that have arrived, so a live stream is not held up. */
    if (stream->stack_max) {
        const uint32_t ready = input_frames_ready(&stream->input, stream->stack_max);

        stream->input.stack = stream->second.stack =
            stream->has_second ? input_frames_ready(&stream->second, ready) : ready;
    }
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

/* Returns the parts of a job's extension that describe an item of `size` bytes. An array is given
 * as one run of `length` elements, so it may have any rank, and go in pieces. */
static struct cubatch_extension describe_item(const struct stream *stream, uint64_t size,
                                              uint64_t *length)
{
    const bool is_typed = stream->input.job.format == CUBATCH_ARRAY;

    *length = is_typed ? size / stream->input.array.item_bytes : 0;
    return (struct cubatch_extension){.parameters = stream->settings->parameters.values,
                                      .parameter_count = stream->settings->parameters.count,
                                      .type = stream->input.type,
                                      .rank = is_typed,
                                      .dimensions = length};
}

static uint32_t flags_of_next_job(const struct stream *stream)
{
    /* The pipeline may still have the state of an earlier input. */
    const uint32_t flags = stream->submitted ? 0 : CUBATCH_FIRST_FRAME;

    if (!stream->input.in_pieces || !stream->has_records)
        return flags;
    /* Each piece's records cover all the pieces so far, so it does no harm to promise more and then
     * find the end of a pipe. */
    return flags | (stream->submitted ? CUBATCH_CONTINUES : 0) |
           (input_has_ended(&stream->input) ? 0 : CUBATCH_MORE_FOLLOWS);
}

static void warn_of_misreading(const struct stream *stream, uint64_t size)
{
    const struct stream_settings *settings = stream->settings;

    if (stream->input.kind == INPUT_NPY && settings->outline.byte_reader)
        warn_of_typed_array(&stream->input, settings->outline.byte_reader);
    if (stream->input.kind == INPUT_BYTES && settings->input.kind != INPUT_BYTES &&
        !settings->outline.only_kernels_read)
        warn_of_coded_file(&stream->input, slot_of(stream, 0), size);
}

static bool submit(struct stream *stream, uint64_t size, struct problem *problem)
{
    const size_t results = stream->settings->outline.result_count;
    struct pending_job *pending = &stream->pending[stream->submitted % stream->window];
    struct cubatch_output outputs[CUBATCH_RESULTS_MAX] = {{0}};
    struct cubatch_job job = stream->input.job;
    uint8_t *slot = slot_of(stream, stream->submitted);
    uint64_t length = 0;

    pending->items = stream->stack_max ? stream->input.stack : 1;
    pending->first_item = stream->input.items_read - pending->items;

    struct cubatch_extension extension = describe_item(stream, size / pending->items, &length);
    extension.stack = stream->input.stack;
    for (size_t i = 0; i < results; i++)
        outputs[i] = (struct cubatch_output){.data = slot + stream->outputs[i].offset,
                                             .size = stream->outputs[i].room};
    if (results == 1) {
        job.output = outputs[0];
    } else {
        extension.outputs = outputs;
        extension.layouts = pending->layouts;
        extension.output_count = extension.layout_count = (uint32_t)results;
    }
    job.tag = stream->submitted;
    job.flags = flags_of_next_job(stream);
    job.extension = &extension;
    job.input[0] = (struct cubatch_input){.data = slot, .size = size};
    if (stream->has_second)
        job.second = (struct cubatch_input){.data = slot + stream->second_offset, .size = size};
    if (stream->submitted == 0)
        warn_of_misreading(stream, size);
    progress_count_job(stream->input.is_video ? pending->items : 0, size);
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
        readable = read_job(stream, &size, &got, problem);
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

static bool describe_outputs(struct stream *stream, struct problem *problem)
{
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    struct cubatch_job job = stream->input.job;
    uint64_t length = 0;
    const struct cubatch_extension extension = describe_item(stream, job.input[0].size, &length);
    size_t count = 0;

    job.extension = &extension;
    if (stream->settings->outline.daemon_has_stacks
            ? cubatch_describe_results(stream->client->gpu, NULL, &job, layouts, &count)
            : cubatch_describe(stream->client->gpu, NULL, &job, &stream->outputs[0].shape))
        return library_failed(stream, problem);
    for (size_t i = 0; i < count; i++)
        stream->outputs[i].shape =
            (struct cubatch_shape){layouts[i].format, layouts[i].width, layouts[i].height,
                                   layouts[i].channels, layouts[i].size};
    return true;
}

static bool prepare(struct stream *stream, char *const *paths, struct problem *problem)
{
    const struct stream_settings *settings = stream->settings;
    struct cubatch_job *job = &stream->input.job;

    if (!open_inputs(stream, paths, &settings->input, problem))
        return false;
    if (stream_client_connect(stream->client, settings))
        return library_failed(stream, problem);
    job->input[0].size = stream->input.item_bytes;
    job->pipeline = stream->client->pipeline;
    job->matrix = settings->matrix < 0 ? job->matrix : (uint32_t)settings->matrix;
    job->range = settings->range < 0 ? job->range : (uint32_t)settings->range;
    if (!describe_outputs(stream, problem))
        return false;
    stream->quoted_input = record_quote(paths[0]);
    if (!stream->quoted_input)
        return fail(problem, "out of memory");
    return reserve(stream, settings->window_bytes, problem);
}

/* Runs the items, and gives the output files their names once all are whole. */
static bool run_to_outputs(struct stream *stream, char *const *paths, struct problem *problem)
{
    const struct pipeline_outline *pipeline = &stream->settings->outline;
    struct sink sinks[CUBATCH_RESULTS_MAX];
    size_t created = 0;
    bool ok = true;

    for (size_t i = 0; i < pipeline->result_count && ok; i++) {
        struct stream_output *output = &stream->outputs[i];

        if (pipeline->results[i].is_record)
            continue;
        output->sink = &sinks[created];
        ok = sink_create(output->sink, paths[created++], stream->settings->output_kind,
                         &stream->input, &output->shape, problem);
    }
    ok = ok && run_items(stream, problem);
    if (ok && stream->has_records && stream->input.in_pieces)
        ok = print_records(stream, &stream->pending[(stream->submitted - 1) % stream->window], 0,
                           problem);
    for (size_t i = 0; i < created; i++) {
        ok = ok && sink_commit(&sinks[i], problem);
        sink_close(&sinks[i]);
    }
    return ok;
}

bool stream_client_run(struct stream_client *client, const struct stream_settings *settings,
                       char *const *paths, char *const *outputs, struct problem *problem)
{
    const struct pipeline_outline *pipeline = &settings->outline;
    struct stream stream = {.client = client,
                            .settings = settings,
                            .has_second = pipeline->inputs == 2,
                            .has_records = pipeline->array_count < pipeline->result_count,
                            .second.source.fd = -1};
    const bool ok = prepare(&stream, paths, problem) && run_to_outputs(&stream, outputs, problem);

    /* The connection is closed if jobs are still in flight, so that their results are not mistaken
     * for the next input's. */
    if (stream.reaped != stream.submitted)
        stream_client_close(client);
    free(stream.quoted_input);
    input_close(&stream.second);
    input_close(&stream.input);
    return ok;
}
