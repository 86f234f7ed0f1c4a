#include "daemon/supervisor/commands/inline_job.h"

#include "daemon/supervisor/commands/arrays.h"
#include "daemon/supervisor/commands/choice.h"
#include "daemon/supervisor/commands/pictures.h"
#include "daemon/supervisor/commands/pipeline_models.h"
#include "daemon/supervisor/commands/results.h"
#include "proto/util/base64.h"

#include <inttypes.h>

#define SPAN_ALIGNMENT 256U
/* About how much memory a JSON value takes. A stack can have many results, each of many values. */
#define JSON_VALUE_BYTES 64U

static struct ring_span reserve(struct inline_job *job, uint64_t size)
{
    const struct ring_span span = {.offset = job->bytes, .size = size};

    job->bytes += round_up(size, SPAN_ALIGNMENT);
    return span;
}

static struct extension extension_of(const struct inline_job *job, uint64_t region)
{
    const struct item *item = &job->item;
    struct extension extension = {.has_array = item->shape.format == FORMAT_ARRAY,
                                  .type = item->shape.type,
                                  .rank = item->shape.rank,
                                  .stack = item->stack,
                                  .parameters = {item->sets, item->sets_size, item->set_count},
                                  .has_seed = job->has_seed,
                                  .seed = job->seed,
                                  .output_count = job->pipeline.result_count};

    for (unsigned i = 0; i < RANK_MAX; i++)
        extension.dimensions[i] = item->shape.dimensions[i];
    for (unsigned i = 0; i < extension.output_count; i++)
        extension.outputs[i] =
            (struct ring_span){region, job->outputs[i].offset, job->outputs[i].size, 0};
    if (job->layouts.size)
        extension.layouts = (struct ring_span){region, job->layouts.offset, job->layouts.size, 0};
    return extension;
}

static enum status reserve_outputs(struct inline_job *job, struct error *error)
{
    const uint64_t items = max_u64(job->item.stack, 1);
    uint64_t bytes = 0;
    uint64_t values = 0;

    for (unsigned i = 0; i < job->pipeline.result_count; i++) {
        const struct plan_value *value = &job->plan->values[job->pipeline.results[i].value];

        bytes += value->shape.size;
        values += value->is_record ? value->shape.dimensions[0] : 8;
        job->outputs[i] = reserve(job, items * value->shape.size);
    }
    if (bytes > INLINE_OUTPUT_BYTES_MAX)
        return failure(error, STATUS_LIMIT,
                       "the result would be %" PRIu64 " bytes, and an inline one may be %" PRIu64
                       ": use a region",
                       bytes, INLINE_OUTPUT_BYTES_MAX);

    const uint64_t items_max =
        max_u64(INLINE_OUTPUT_BYTES_MAX / (bytes + values * JSON_VALUE_BYTES + 1), 1);
    if (items > items_max)
        return failure(error, STATUS_LIMIT,
                       "an inline reply has room for the results of %" PRIu64
                       " such items: split the stack, or use a region",
                       items_max);
    if (job->pipeline.results_vary)
        job->layouts =
            reserve(job, items * job->pipeline.result_count * sizeof(struct ring_layout));
    return STATUS_OK;
}

static enum status check_data_size(const struct item *item, uint64_t size, struct error *error)
{
    char text[SHAPE_TEXT_BYTES];

    if (item->stack && (size % item->stack || size / item->stack != item->shape.size))
        return failure(error, STATUS_BAD_SHAPE,
                       "the data is %" PRIu64 " bytes, which is not %" PRIu64
                       " items of %s, at %" PRIu64 " bytes each",
                       size, item->stack, shape_text(&item->shape, text), item->shape.size);
    if (!item->stack && size != item->shape.size)
        return failure(error, STATUS_BAD_SHAPE, "the data is %" PRIu64 " bytes, but %s is %" PRIu64,
                       size, shape_text(&item->shape, text), item->shape.size);
    return STATUS_OK;
}

static enum status read_scheduling(struct inline_job *job, const cJSON *request,
                                   struct error *error)
{
    static const char *const priorities[] = {
        "normal", [RING_LOW_PRIORITY] = "low", [RING_HIGH_PRIORITY] = "high", NULL};
    bool first_frame = false;

    if (json_get_bool(request, "first_frame", &first_frame, error))
        return error_status(error);
    job->flags = first_frame ? RING_FIRST_FRAME : 0;
    return request_get_choice(request, "priority", priorities, STATUS_BAD_REQUEST, &job->priority,
                              error);
}

/* A JSON number is exact only below 2^53, so a seed may be a string too. */
static enum status read_seed(struct inline_job *job, const cJSON *request, struct error *error)
{
    const cJSON *seed = cJSON_GetObjectItemCaseSensitive(request, "seed");

    job->has_seed = seed != NULL;
    if (!seed && cJSON_GetObjectItemCaseSensitive(request, "seed_index"))
        return failure(error, STATUS_BAD_REQUEST, "\"seed_index\" needs a \"seed\"");
    if (seed && cJSON_IsString(seed)
            ? !seed_parse(seed->valuestring, &job->seed.value)
            : json_get_u64(request, "seed", false, &job->seed.value, error) != STATUS_OK)
        return failure(error, STATUS_BAD_REQUEST,
                       "\"seed\" must be a whole number from 0 to 2^53 - 1, or the digits of one "
                       "up to 2^64 - 1 in a string");
    return json_get_u64(request, "seed_index", false, &job->seed.index, error);
}

/* The worker compiles the other items' plans, and names the item in an error in the same way. */
static enum status compile_first_plan(struct inline_job *job, const char *data,
                                      struct caller *caller, struct error *error)
{
    const struct item *item = &job->item;
    struct shape input = item->shape;

    if (job->pipeline.decodes && item->has_arrays)
        return failure(error, STATUS_BAD_SHAPE,
                       "the pipeline decodes, so give its file as \"data\" in place of \"arrays\"");
    if (job->pipeline.decodes &&
        picture_of_file(&input, item, data, caller->context->settings, error))
        return error_status(error);
    if (!pipeline_models_compile(caller, &job->pipeline, &input, item_first_set(item), &job->plan,
                                 error))
        return STATUS_OK;
    if (item->set_count > 1)
        return failure(error, error_status(error), "item 0: %s", error->message);
    return job->pipeline.decodes || item->has_arrays ? error_status(error)
                                                     : picture_suggest_decode(item, data, error);
}

enum status inline_job_read(struct inline_job *job, const cJSON *request, const char *text,
                            const struct model_holds *opened, struct caller *caller,
                            struct error *error)
{
    const bool has_arrays = cJSON_GetObjectItemCaseSensitive(request, "arrays");
    const char *data = "";
    const char *second = NULL;
    size_t size = 0;
    size_t second_size = 0;

    if (json_get_string(request, "data", !has_arrays, &data, error) ||
        base64_decode(data, NULL, &size, error) || pipeline_parse(&job->pipeline, text, error) ||
        item_read(&job->item, request, size, true, error) ||
        pipeline_models_find(caller, &job->pipeline, opened, error) ||
        compile_first_plan(job, data, caller, error) ||
        (!has_arrays && check_data_size(&job->item, size, error)) || reserve_outputs(job, error) ||
        json_get_string(request, "second", false, &second, error) ||
        (second && base64_decode(second, NULL, &second_size, error)) ||
        read_scheduling(job, request, error) || read_seed(job, request, error))
        return error_status(error);

    const struct extension extension = extension_of(job, 0);
    job->input = reserve(job, max_u64(job->item.stack, 1) * job->item.shape.size);
    job->has_second = second != NULL;
    job->second = reserve(job, second_size);
    job->block = reserve(job, extension_write(&extension, NULL));
    return STATUS_OK;
}

void inline_job_clear(struct inline_job *job)
{
    plan_release(job->plan);
    pipeline_clear(&job->pipeline);
    item_clear(&job->item);
    *job = (struct inline_job){0};
}

enum status inline_job_fill(const struct inline_job *job, const cJSON *request, uint8_t *memory,
                            struct error *error)
{
    const char *data = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(request, "data"));
    const char *second = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(request, "second"));
    const struct item *item = &job->item;
    size_t size = 0;

    if (item->has_arrays ? arrays_fill(request, item_first_set(item), item->shape.size,
                                       max_u64(item->stack, 1), memory + job->input.offset, error)
                         : base64_decode(data, memory + job->input.offset, &size, error))
        return error_status(error);
    return second ? base64_decode(second, memory + job->second.offset, &size, error) : STATUS_OK;
}

struct ring_job inline_job_encode(const struct inline_job *job, uint64_t pipeline, uint64_t region,
                                  uint8_t *memory)
{
    const struct shape *shape = &job->item.shape;
    const struct extension extension = extension_of(job, region);
    struct ring_job entry = {.pipeline = pipeline,
                             .width = shape->width,
                             .height = shape->height,
                             .format = shape->format,
                             .matrix = shape->matrix,
                             .range = shape->range,
                             .input_spans = 1,
                             .second_spans = job->has_second,
                             .flags = job->flags | RING_EXTENDED,
                             .spans = {job->input, job->second}};

    extension_write(&extension, memory + job->block.offset);
    entry.spans[ring_job_spans(&entry) - 1] = job->block;
    for (unsigned i = 0; i < ring_job_spans(&entry); i++)
        entry.spans[i].region = region;
    return entry;
}

cJSON *inline_job_reply(const struct inline_job *job, const uint8_t *memory)
{
    struct run_results made = {.layouts = job->layouts.size ? memory + job->layouts.offset : NULL};

    for (unsigned i = 0; i < job->pipeline.result_count; i++)
        made.outputs[i] = memory + job->outputs[i].offset;
    return results_of_run(job->plan, &made, job->item.stack);
}
