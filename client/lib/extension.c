#include "client/lib/extension.h"

#include "client/lib/job.h"
#include "client/lib/named_arrays.h"
#include "client/lib/old_daemon.h"
#include "client/lib/pipeline.h"

#include <stdlib.h>
#include <string.h>

#define X(symbol, number, name, bytes) static_assert(CUBATCH_TYPE_##symbol == (number), name);
TYPE_TABLE(X)
#undef X
static_assert(CUBATCH_RANK_MAX == RANK_MAX && CUBATCH_RESULTS_MAX == PIPELINE_RESULTS_MAX,
              "limits");
static_assert(CUBATCH_SKIPPED == LAYOUT_SKIPPED, "flags");
static_assert(sizeof(struct cubatch_extension) == 160, "the ABI");
static_assert(sizeof(struct cubatch_layout) == sizeof(struct ring_layout) &&
                  offsetof(struct cubatch_layout, to_source) ==
                      offsetof(struct ring_layout, to_source),
              "Layouts are copied as they are.");

static enum status check_fields(const struct cubatch_extension *given, struct error *error)
{
    const char *missing = given->parameter_count && !given->parameters ? "parameters"
                          : given->rank && !given->dimensions          ? "dimensions"
                          : given->output_count && !given->outputs     ? "outputs"
                          : given->layout_count && !given->layouts     ? "layouts"
                          : given->array_count && !given->arrays       ? "arrays"
                                                                       : NULL;
    uint64_t bits = given->reserved_flags;

    for (size_t i = 0; i < sizeof given->reserved / sizeof given->reserved[0]; i++)
        bits |= given->reserved[i];
    if (bits)
        return failure(error, STATUS_BAD_REQUEST,
                       "the extension's reserved fields are set: start the struct as zeros");
    if (missing)
        return failure(error, STATUS_BAD_REQUEST,
                       "the extension's %s are NULL, but their count is not 0", missing);
    return STATUS_OK;
}

static enum status encode_array(const struct cubatch_job *job, struct extension *contents,
                                struct error *error)
{
    const struct cubatch_extension *given = job->extension;
    struct shape shape;

    if (job->format != CUBATCH_ARRAY)
        return given->type || given->rank
                   ? failure(error, STATUS_BAD_SHAPE,
                             "the extension has a type or dimensions, so the job's format must be "
                             "CUBATCH_ARRAY")
                   : STATUS_OK;
    if (shape_of_array(&shape, given->type, given->rank, given->dimensions, error))
        return error_status(error);
    contents->has_array = true;
    contents->type = shape.type;
    contents->rank = shape.rank;
    memcpy(contents->dimensions, shape.dimensions, sizeof shape.dimensions);
    return STATUS_OK;
}

static enum status check_counts(const struct cubatch_extension *given, struct error *error)
{
    if (given->stack > STACK_ITEMS_MAX)
        return failure(error, STATUS_LIMIT, "the stack has %u items, and the limit is %u: split it",
                       given->stack, STACK_ITEMS_MAX);
    if (given->parameter_sets > 1 && given->parameter_sets != given->stack)
        return failure(error, STATUS_BAD_ARGUMENT,
                       "the job has %u sets of parameters for %u item%s: give one set for all, or "
                       "one for each",
                       given->parameter_sets, (unsigned)max_u64(given->stack, 1),
                       given->stack > 1 ? "s" : "");
    if (given->parameter_sets > PARAMETER_SETS_MAX)
        return failure(error, STATUS_LIMIT,
                       "the stack has %u sets of parameters, and the limit is %u: split it",
                       given->parameter_sets, PARAMETER_SETS_MAX);
    return STATUS_OK;
}

/* Appends one set to the `*length` bytes of `text`, and gives the new length without the NUL. */
static enum status encode_set(const struct cubatch_parameter *parameters, uint32_t count,
                              char text[PARAMETER_TEXT_MAX + 1], size_t *length,
                              struct error *error)
{
    text[*length] = '\0';
    for (uint32_t i = 0; i < count; i++) {
        if (!parameters[i].name || !parameters[i].value)
            return failure(error, STATUS_BAD_REQUEST, "the %s of parameter %u is NULL",
                           parameters[i].name ? "value" : "name", i);
        if (parameter_append(text, length, parameters[i].name, parameters[i].value, error))
            return error_status(error);
    }
    return STATUS_OK;
}

/* The text grows from the size of its first set. A thousand jobs may wait with theirs, and a page
 * for each would cost more than the jobs do. */
static enum status encode_parameters(const cubatch *gpu, const struct cubatch_job *job,
                                     struct encoded_extension *encoded, struct error *error)
{
    const struct cubatch_extension *given = job->extension;
    struct parameter_sets *sets = &encoded->contents.parameters;
    const uint32_t count = given->parameter_count;
    char set[PARAMETER_TEXT_MAX + 1];
    size_t arrays_length = 0; /* Every set starts with the lines of the named arrays. */
    uint64_t capacity = 0;

    if (given->array_count && named_arrays_encode(gpu, job, set, &arrays_length, error))
        return error_status(error);
    for (size_t i = 0; i < max_u64(given->parameter_sets, count || given->array_count); i++) {
        size_t length = arrays_length;

        if (encode_set(count ? given->parameters + i * count : NULL, count, set, &length, error))
            return given->parameter_sets > 1
                       ? failure(error, error_status(error), "item %zu: %s", i, error->message)
                       : error_status(error);
        if (!encoded->parameter_text || capacity - sets->size <= length) {
            capacity = 2 * capacity + length + 1;

            char *text = realloc(encoded->parameter_text, capacity);
            if (!text)
                return failure_memory(error);
            sets->text = encoded->parameter_text = text;
        }
        memcpy(encoded->parameter_text + sets->size, set, length + 1);
        sets->size += length + 1;
        sets->count++;
        if (sets->size > EXTENSION_BYTES_MAX)
            return failure(error, STATUS_LIMIT,
                           "the stack's parameters are longer than %u KiB together: split it",
                           (unsigned)(EXTENSION_BYTES_MAX / KIB));
    }
    return STATUS_OK;
}

enum status extension_encode_items(const cubatch *gpu, const struct cubatch_job *job,
                                   struct encoded_extension *encoded, struct error *error)
{
    const struct cubatch_extension *given = job->extension;

    memset(&encoded->contents, 0, offsetof(struct extension, outputs));
    encoded->parameter_text = NULL;
    encoded->wanted_layouts = 0;
    if (!given)
        return STATUS_OK;
    encoded->contents.stack = given->stack;
    encoded->contents.has_seed = given->has_seed || given->seed || given->seed_index;
    encoded->contents.seed = (struct seed){given->seed, given->seed_index};
    if (check_fields(given, error) || check_counts(given, error) ||
        encode_array(job, &encoded->contents, error) || encode_parameters(gpu, job, encoded, error))
        return error_status(error);
    return gpu->has_extension || !extension_bytes(encoded) ? STATUS_OK : old_daemon_refuse(error);
}

static enum status encode_outputs(const cubatch *gpu, const cubatch_pipeline *pipeline,
                                  const struct cubatch_job *job, struct extension *contents,
                                  struct error *error)
{
    const struct cubatch_extension *given = job->extension;

    if (output_is_given(&job->output))
        return failure(error, STATUS_BAD_REQUEST,
                       "the job has an output, and its extension has outputs too: give only one "
                       "of the two");
    if (given->output_count != pipeline->result_count)
        return failure(
            error, STATUS_BAD_SHAPE,
            "the pipeline has %u result%s, and the job has %u output%s: give one for each",
            pipeline->result_count, pipeline->result_count == 1 ? "" : "s", given->output_count,
            given->output_count == 1 ? "" : "s");
    for (uint32_t i = 0; i < given->output_count; i++)
        if (job_encode_output(gpu, &given->outputs[i], &contents->outputs[i], error))
            return error_status(error);
    contents->output_count = given->output_count;
    return STATUS_OK;
}

static enum status encode_layouts(const cubatch_pipeline *pipeline, uint32_t room,
                                  struct encoded_extension *encoded, struct error *error)
{
    const struct extension *contents = &encoded->contents;
    const uint64_t most = pipeline->results_vary ? contents->stack : contents->parameters.count;
    const uint64_t rows = min_u64(room / pipeline->result_count, max_u64(most, 1));

    if (rows == 0)
        return failure(error, STATUS_BAD_REQUEST,
                       "the pipeline has %u results, so the job needs room for that many layouts, "
                       "not %u",
                       pipeline->result_count, room);
    encoded->wanted_layouts = (uint32_t)rows * pipeline->result_count;
    encoded->contents.layouts.size = encoded->wanted_layouts * sizeof(struct ring_layout);
    return STATUS_OK;
}

enum status extension_encode(const cubatch *gpu, const cubatch_pipeline *pipeline,
                             const struct cubatch_job *job, struct encoded_extension *encoded,
                             struct error *error)
{
    const struct cubatch_extension *given = job->extension;

    if (extension_encode_items(gpu, job, encoded, error))
        return error_status(error);
    if (job->launch || (job->flags & CUBATCH_COPY))
        return failure(error, STATUS_BAD_REQUEST, "a %s has no extension",
                       job->launch ? "launch" : "copy");
    if (!gpu->has_extension && (given->output_count || given->layout_count))
        return old_daemon_refuse(error);
    if ((given->output_count && encode_outputs(gpu, pipeline, job, &encoded->contents, error)) ||
        (given->layout_count && encode_layouts(pipeline, given->layout_count, encoded, error)))
        return error_status(error);
    /* The daemon cannot check this for a blocking call, which asks for layouts of its own. */
    if (pipeline->needs_layouts)
        return layouts_check_room(pipeline->result_count, max_u64(given->stack, 1),
                                  encoded->wanted_layouts / pipeline->result_count, error);
    return STATUS_OK;
}

void extension_clear(struct encoded_extension *encoded)
{
    free(encoded->parameter_text);
    encoded->parameter_text = NULL;
}

uint64_t extension_bytes(const struct encoded_extension *encoded)
{
    return encoded->contents.layouts.size + extension_write(&encoded->contents, NULL);
}

void extension_place(struct encoded_extension *encoded, struct region_part memory,
                     struct ring_job *entry)
{
    struct ring_span *layouts = &encoded->contents.layouts;

    layouts->region = memory.region;
    layouts->offset = memory.offset;

    const uint64_t size = extension_write(&encoded->contents, memory.data + layouts->size);
    entry->flags |= RING_EXTENDED;
    entry->spans[ring_job_spans(entry) - 1] =
        (struct ring_span){memory.region, memory.offset + layouts->size, size, 0};
}
