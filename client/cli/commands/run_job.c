#include "client/cli/commands/run_job.h"

#include "client/cli/commands/run_decode.h"
#include "client/cli/commands/run_progress.h"
#include "client/cli/commands/run_warnings.h"
#include "client/cli/formats/frame.h"
#include "client/cli/formats/input_array.h"
#include "client/cli/formats/records.h"

#define STACK_FRAMES_MAX 4096U
#define STACK_BYTES_MAX (UINT64_C(2) << 20) /* of its inputs and results together */
#define ALIGNMENT 256U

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
        smaller(smaller(STACK_FRAMES_MAX, stream->input.items_max),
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

/* Returns the parts of a job that are the same for all of the input's items. */
static struct cubatch_job common_fields(const struct stream *stream)
{
    const struct stream_settings *settings = stream->settings;
    struct cubatch_job job = stream->input.job;

    job.pipeline = stream->client->lease.pipeline;
    job.matrix = settings->matrix < 0 ? job.matrix : (uint32_t)settings->matrix;
    job.range = settings->range < 0 ? job.range : (uint32_t)settings->range;
    return job;
}

/* A photo is described as its picture. That needs no `decode`, so the user's own text is used. */
static int ask_for_layouts(const struct stream *stream, struct cubatch_layout *layouts)
{
    cubatch *gpu = stream->client->lease.connection->gpu;
    struct cubatch_job job = common_fields(stream);
    uint64_t length = 0;
    const struct cubatch_extension extension =
        describe_item(stream, stream->input.item_bytes, &length);
    struct cubatch_shape shape = {0};
    size_t count = 0;

    job.input[0].size =
        stream->input.kind == INPUT_PHOTO ? frame_bytes(&job) : stream->input.item_bytes;
    job.extension = &extension;
    if (stream->settings->outline.daemon_has_stacks)
        return cubatch_describe_results(gpu, NULL, &job, layouts, &count);

    const int status = cubatch_describe(gpu, NULL, &job, &shape);
    layouts[0] = (struct cubatch_layout){.size = shape.size,
                                         .format = shape.format,
                                         .width = shape.width,
                                         .height = shape.height,
                                         .channels = shape.channels};
    return status;
}

static int describe_outputs(struct stream *stream)
{
    static const struct cubatch_job any_picture;
    const struct pipeline_outline *pipeline = &stream->settings->outline;
    const bool is_photo = stream->input.kind == INPUT_PHOTO;
    /* A record has the same size for every picture. */
    const struct cubatch_job *picture = pipeline->array_count ? &stream->input.job : &any_picture;
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX] = {{0}};

    if (!is_photo || !decode_recall_layouts(picture, layouts, pipeline->result_count)) {
        const int status = ask_for_layouts(stream, layouts);

        if (status)
            return status;
        if (is_photo)
            decode_remember_layouts(picture, layouts, pipeline->result_count);
    }
    for (size_t i = 0; i < pipeline->result_count; i++)
        stream->outputs[i].shape = layouts[i];
    return CUBATCH_OK;
}

int job_lay_out(struct stream *stream)
{
    const uint64_t window_bytes = stream->settings->limits.window_bytes;
    const int status = describe_outputs(stream);

    if (status)
        return status;

    const uint64_t jobs = lay_out_slot(stream, window_bytes);
    /* Photos differ a little in size, and a slightly larger one should not need a new region. */
    if (stream->input.kind == INPUT_PHOTO)
        stream->slot_bytes =
            round_up(stream->slot_bytes, UINT64_C(1) << (61 - __builtin_clzll(stream->slot_bytes)));
    stream->window = smaller(smaller(WINDOW_MAX, jobs), window_bytes / stream->slot_bytes);
    stream->window += stream->window == 0;
    return CUBATCH_OK;
}

struct pending_job *job_at(struct stream *stream, uint64_t number)
{
    return &stream->pending[number % stream->window];
}

uint8_t *job_slot(const struct stream *stream, uint64_t number)
{
    return (uint8_t *)stream->client->region + number % stream->window * stream->slot_bytes;
}

static bool read_items(struct stream *stream, uint8_t *slot, uint64_t *size, bool *got,
                       struct problem *problem)
{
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

static uint32_t choose_flags(const struct stream *stream, uint64_t number)
{
    /* The pipeline may still have the state of an earlier input. */
    const uint32_t flags = number ? 0 : CUBATCH_FIRST_FRAME;

    if (!stream->input.in_pieces || !stream->has_records)
        return flags;
    /* Each piece's records cover all the pieces so far, so it does no harm to promise more and then
     * find the end of a pipe. */
    return flags | (number ? CUBATCH_CONTINUES : 0) |
           (input_has_ended(&stream->input) ? 0 : CUBATCH_MORE_FOLLOWS);
}

bool job_read(struct stream *stream, uint64_t number, bool *got, struct problem *problem)
{
    struct pending_job *job = job_at(stream, number);
    uint64_t size = 0;

    if (!read_items(stream, job_slot(stream, number), &size, got, problem))
        return false;
    if (*got) {
        job->number = number;
        job->items = stream->stack_max ? stream->input.stack : 1;
        job->first_item = stream->input.items_read - job->items;
        job->flags = choose_flags(stream, number);
        job->size = size;
    }
    return true;
}

void job_warn_of_misreading(const struct stream *stream, const struct pending_job *job)
{
    const struct stream_settings *settings = stream->settings;

    if (stream->input.kind == INPUT_NPY && settings->outline.byte_reader)
        warn_of_typed_array(&stream->input, settings->outline.byte_reader);
    if (stream->input.kind == INPUT_BYTES && settings->input.kind != INPUT_BYTES &&
        !settings->outline.only_kernels_read)
        warn_of_coded_file(&stream->input, job_slot(stream, job->number), job->size);
}

/* Makes a job take an image file in place of its picture. Returns a cubatch status. */
static int address_photo(const struct stream *stream, struct cubatch_job *fields)
{
    struct lease *lease = &stream->client->lease;
    const char *text = stream->settings->photo_pipeline;
    const int status =
        !text || lease->photo_pipeline
            ? CUBATCH_OK
            : cubatch_pipeline_open(lease->connection->gpu, text, &lease->photo_pipeline);

    *fields = (struct cubatch_job){.pipeline = text ? lease->photo_pipeline : lease->pipeline};
    return status;
}

void job_submit(const struct stream *stream, struct pending_job *job)
{
    const size_t results = stream->settings->outline.result_count;
    struct cubatch_output outputs[CUBATCH_RESULTS_MAX] = {{0}};
    struct cubatch_job fields = common_fields(stream);
    uint8_t *slot = job_slot(stream, job->number);
    uint64_t length = 0;
    struct cubatch_extension extension = describe_item(stream, job->size / job->items, &length);
    const int status =
        stream->input.kind == INPUT_PHOTO ? address_photo(stream, &fields) : CUBATCH_OK;

    if (status) {
        ticket_fail(&job->ticket, status);
        return;
    }
    extension.stack = stream->stack_max ? job->items : 0;
    for (size_t i = 0; i < results; i++)
        outputs[i] = (struct cubatch_output){.data = slot + stream->outputs[i].offset,
                                             .size = stream->outputs[i].room};
    if (results == 1) {
        fields.output = outputs[0];
    } else {
        extension.outputs = outputs;
        extension.layouts = job->layouts;
        extension.output_count = extension.layout_count = (uint32_t)results;
    }
    fields.flags = job->flags;
    fields.extension = &extension;
    fields.input[0] = (struct cubatch_input){.data = slot, .size = job->size};
    if (stream->has_second)
        fields.second =
            (struct cubatch_input){.data = slot + stream->second_offset, .size = job->size};
    connection_submit(stream->client->lease.connection, &fields, &job->ticket);
}

/* Returns the bytes of each item's result. That is 0 for a record that is only in the ticket. */
static uint64_t result_bytes(const struct stream *stream, const struct pending_job *job,
                             size_t index)
{
    return stream->settings->outline.result_count > 1 ? job->layouts[index].size
           : stream->stack_max                        ? stream->outputs[0].shape.size
                                                      : job->ticket.result.shape.size;
}

static const void *result_of(const struct stream *stream, const struct pending_job *job,
                             size_t index, uint32_t item)
{
    const uint64_t size = result_bytes(stream, job, index);

    return size ? job_slot(stream, job->number) + stream->outputs[index].offset + item * size
                : (const void *)&job->ticket.result.record;
}

bool job_print_records(const struct stream *stream, const struct pending_job *job,
                       struct problem *problem)
{
    const struct pipeline_outline *pipeline = &stream->settings->outline;

    for (uint32_t item = 0; item < job->items; item++) {
        const uint64_t frame = job->first_item + item;
        const void *results[CUBATCH_RESULTS_MAX];

        for (size_t i = 0; i < pipeline->result_count; i++)
            results[i] = result_of(stream, job, i, item);
        if (!records_print(&stream->printer, stream->input.is_video ? &frame : NULL,
                           pipeline->results, results, pipeline->result_count, problem))
            return false;
    }
    return true;
}

bool job_deliver(const struct stream *stream, const struct pending_job *job,
                 struct problem *problem)
{
    progress_count_job(stream->input.is_video ? job->items : 0, job->size);
    if (stream->has_records && !stream->input.in_pieces && !job_print_records(stream, job, problem))
        return false;
    for (size_t i = 0; i < stream->settings->outline.result_count; i++)
        if (stream->outputs[i].sink &&
            !sink_append(stream->outputs[i].sink, result_of(stream, job, i, 0),
                         result_bytes(stream, job, i), job->items, problem))
            return false;
    return true;
}
