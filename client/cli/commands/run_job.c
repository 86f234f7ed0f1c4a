#include "client/cli/commands/run_job.h"

#include "client/cli/commands/run_progress.h"
#include "client/cli/commands/run_results.h"
#include "client/cli/commands/run_warnings.h"
#include "client/cli/formats/input_array.h"

#include <math.h>

struct cubatch_extension job_describe_item(const struct stream *stream, uint64_t size,
                                           uint64_t *length)
{
    const struct input *input = &stream->input;
    const bool is_typed = input->job.format == CUBATCH_ARRAY;

    *length = is_typed ? size / input->array.item_bytes : 0;
    return (struct cubatch_extension){
        .parameters = stream->settings->parameters.values,
        .parameter_count = stream->settings->parameters.count,
        .type = input->type,
        .rank = input->has_axes ? input->array.rank - input->is_video : is_typed,
        .dimensions = input->has_axes ? input->array.shape + input->is_video : length};
}

int job_fill_common(const struct stream *stream, struct cubatch_job *job)
{
    const struct stream_settings *settings = stream->settings;
    struct lease *lease = &stream->client->lease;

    *job = stream->input.job;
    job->pipeline = lease->pipeline;
    job->matrix = settings->matrix < 0 ? job->matrix : (uint32_t)settings->matrix;
    job->range = settings->range < 0 ? job->range : (uint32_t)settings->range;
    if (stream->input.kind != INPUT_PHOTO || settings->input.decodes)
        return CUBATCH_OK;

    const char *text = settings->photo_pipelines[stream->input.needs_rgb];
    cubatch_pipeline **opened = &lease->photo_pipelines[stream->input.needs_rgb];
    const int status =
        *opened ? CUBATCH_OK : cubatch_pipeline_open(lease->connection->gpu, text, opened);
    job->pipeline = *opened;
    return status;
}

uint64_t job_seed_index(const struct stream *stream, uint64_t item)
{
    const uint64_t input = stream->task->number;

    if (!stream->settings->has_seed)
        return 0;
    return stream->input.is_video ? (input << 32) + stream->first_frame + item : input;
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
    const uint32_t flags = number == stream->first_job ? CUBATCH_FIRST_FRAME : 0;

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
        job->time =
            stream->input.kind == INPUT_DECODED ? stream->input.video.frame.time : (double)NAN;
        job->is_damaged = stream->input.video.frame.is_damaged;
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

void job_submit(const struct stream *stream, struct pending_job *job)
{
    const size_t results = stream->settings->outline.result_count;
    struct cubatch_output outputs[CUBATCH_RESULTS_MAX] = {{0}};
    struct cubatch_job fields;
    uint8_t *slot = job_slot(stream, job->number);
    uint64_t length = 0;
    struct cubatch_extension extension = job_describe_item(stream, job->size / job->items, &length);
    const int status = job_fill_common(stream, &fields);

    if (status) {
        ticket_fail(&job->ticket, status);
        return;
    }
    /* A photo's job has the bytes of its file. */
    if (stream->input.kind == INPUT_PHOTO)
        fields = (struct cubatch_job){.pipeline = fields.pipeline};
    extension.stack = stream->stack_max ? job->items : 0;
    extension.has_seed = stream->settings->has_seed;
    extension.seed = stream->settings->seed;
    extension.seed_index = job_seed_index(stream, job->first_item);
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

static struct item_results gather_results(const struct stream *stream,
                                          const struct pending_job *job,
                                          struct cubatch_layout *layouts, const void **results)
{
    const size_t count = stream->settings->outline.result_count;

    for (size_t i = 0; i < count; i++) {
        layouts[i] = count > 1 ? job->layouts[i] : stream->outputs[i].shape;
        layouts[i].size = result_bytes(stream, job, i);
        results[i] = layouts[i].size ? job_slot(stream, job->number) + stream->outputs[i].offset
                                     : (const void *)&job->ticket.result.record;
    }
    return (struct item_results){job->first_item, job->items, job->time,
                                 job->is_damaged, layouts,    results};
}

bool job_print_records(const struct stream *stream, const struct pending_job *job,
                       struct problem *problem)
{
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    const void *results[CUBATCH_RESULTS_MAX];
    const struct item_results items = gather_results(stream, job, layouts, results);

    return results_print(stream, &items, problem);
}

bool job_deliver(struct stream *stream, const struct pending_job *job, struct problem *problem)
{
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    const void *results[CUBATCH_RESULTS_MAX];
    const struct item_results items = gather_results(stream, job, layouts, results);

    progress_count_job(stream->input.is_video ? job->items : 0, job->size);
    return results_deliver(stream, &items, problem);
}
