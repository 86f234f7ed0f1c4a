#include "client/cli/commands/run_results.h"

#include "client/cli/commands/run_outputs.h"
#include "client/cli/paths.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool has_file_for_each_frame(const struct stream *stream)
{
    return stream->input.is_video && stream->settings->frame_names;
}

/* Returns a result's place among the pipeline's arrays. */
static size_t array_index(const struct stream *stream, size_t result)
{
    size_t index = 0;

    for (size_t i = 0; i < result; i++)
        index += !stream->settings->outline.results[i].is_record;
    return index;
}

/* Call sink_close whether or not this succeeds. */
static bool create_file(const struct stream *stream, struct sink *sink, const char *path,
                        const struct cubatch_layout *layout, struct problem *problem)
{
    if (stream->settings->makes_folders && !make_folders(path)) {
        *sink = (struct sink){.file.fd = -1};
        return fail(problem, "cannot make the folder for %s: %s", path, strerror(errno));
    }
    return sink_create(sink, path, stream->settings->output_kind, &stream->input,
                       stream->input.is_video && !has_file_for_each_frame(stream), layout, problem);
}

static bool ensure_sink(struct stream *stream, size_t result, const struct cubatch_layout *layout,
                        struct problem *problem)
{
    struct stream_output *output = &stream->outputs[result];
    const size_t array = array_index(stream, result);

    if (output->has_sink)
        return true;
    output->has_sink = true;
    if (stream->settings->stacks)
        return sink_create_row(&output->sink, &stream->settings->stacks[array],
                               stream->task->number, &stream->input, layout, problem);
    return create_file(stream, &output->sink, stream->task->outputs[array], layout, problem);
}

bool results_begin(struct stream *stream, bool has_shapes, struct problem *problem)
{
    const struct pipeline_outline *pipeline = &stream->settings->outline;

    if (has_file_for_each_frame(stream) || pipeline->array_count == 0)
        return true;
    if (stream->input.is_video && stream->settings->output_kind == SINK_JPG &&
        strcmp(stream->task->outputs[0], "-") != 0)
        return fail(
            problem,
            "cannot write %s: it holds one picture, and %s is a video; put " FRAME_PLACEHOLDER
            " in -o, or use .mjpeg",
            stream->task->outputs[0], stream->input.source.name);
    for (size_t i = 0; i < pipeline->result_count && has_shapes; i++)
        if (!pipeline->results[i].is_record && !pipeline->results[i].is_nullable &&
            !ensure_sink(stream, i, &stream->outputs[i].shape, problem))
            return false;
    return true;
}

static bool write_frame_file(const struct stream *stream, size_t result, uint64_t frame,
                             const struct cubatch_layout *layout, const uint8_t *data,
                             struct problem *problem)
{
    char *path = NULL;
    struct sink sink;

    if (!outputs_name_frame(stream->settings->frame_names, stream->task->number,
                            array_index(stream, result), frame, &path, problem))
        return false;

    const bool written = create_file(stream, &sink, path, layout, problem) &&
                         sink_append(&sink, layout, data, 1, problem) &&
                         sink_commit(&sink, problem);
    sink_close(&sink);
    free(path);
    return written;
}

static bool write_array(struct stream *stream, const struct item_results *items, size_t result,
                        struct problem *problem)
{
    const struct cubatch_layout *layout = &items->layouts[result];
    const uint8_t *data = items->results[result];

    if (!has_file_for_each_frame(stream))
        return ensure_sink(stream, result, layout, problem) &&
               sink_append(&stream->outputs[result].sink, layout, data, items->count, problem);
    for (uint32_t i = 0; i < items->count; i++)
        if (!write_frame_file(stream, result, stream->first_frame + items->first_item + i, layout,
                              data + i * layout->size, problem))
            return false;
    return true;
}

bool results_print(const struct stream *stream, const struct item_results *items,
                   struct problem *problem)
{
    const struct pipeline_outline *pipeline = &stream->settings->outline;

    for (uint32_t item = 0; item < items->count; item++) {
        const struct line_frame frame = {stream->first_frame + items->first_item + item,
                                         items->time, items->is_damaged};
        const void *results[CUBATCH_RESULTS_MAX];

        for (size_t i = 0; i < pipeline->result_count; i++)
            results[i] = items->layouts[i].flags & CUBATCH_SKIPPED
                             ? NULL
                             : (const uint8_t *)items->results[i] + item * items->layouts[i].size;
        if (!records_print(&stream->printer, stream->input.is_video ? &frame : NULL,
                           pipeline->results, results, pipeline->result_count, problem))
            return false;
    }
    return true;
}

void results_report_damage(struct stream *stream, const char *cause)
{
    if (!stream->has_reported_damage)
        print_error("warning: %s is damaged at frame %" PRIu64 ", and perhaps later too%s%s",
                    stream->input.source.name, stream->next_frame, cause ? ": " : "",
                    cause ? cause : "");
    stream->has_reported_damage = true;
}

bool results_deliver(struct stream *stream, const struct item_results *items,
                     struct problem *problem)
{
    const struct pipeline_outline *pipeline = &stream->settings->outline;

    if (stream->is_down)
        print_error("%s has resumed at frame %" PRIu64, stream->input.source.name,
                    stream->next_frame);
    stream->is_down = false;
    if (items->is_damaged)
        results_report_damage(stream, NULL);
    stream->next_frame = stream->first_frame + items->first_item + items->count;
    /* So a program that reads a line finds that frame's files. */
    for (size_t i = 0; i < pipeline->result_count; i++)
        if (!pipeline->results[i].is_record && !(items->layouts[i].flags & CUBATCH_SKIPPED) &&
            !write_array(stream, items, i, problem))
            return false;
    return !stream->has_records || stream->input.in_pieces || results_print(stream, items, problem);
}

bool results_commit(struct stream *stream, struct problem *problem)
{
    for (size_t i = 0; i < stream->settings->outline.result_count; i++)
        if (stream->outputs[i].has_sink && !sink_commit(&stream->outputs[i].sink, problem))
            return false;
    return true;
}

void results_close(struct stream *stream)
{
    for (size_t i = 0; i < stream->settings->outline.result_count; i++) {
        if (stream->outputs[i].has_sink)
            sink_close(&stream->outputs[i].sink);
        stream->outputs[i].has_sink = false;
    }
}
