#include "daemon/supervisor/commands/results.h"

#include "kernels/steps/image/decode.h"
#include "proto/extension.h"
#include "proto/ring.h"
#include "proto/util/base64.h"

#include <string.h>

static cJSON *kind_of_result(const struct pipeline *pipeline, unsigned index)
{
    const struct step_spec *spec = pipeline_result_kind(pipeline, index)->spec;
    const char *name = pipeline->results[index].name;
    cJSON *object = cJSON_CreateObject();

    return json_keep_if(
        object,
        (!name || json_add_string(object, "name", name)) &&
            json_add_string(object, "step", spec->name) &&
            (!pipeline->results[index].gates || json_add_bool(object, "nullable", true)) &&
            (!pipeline_result_kind(pipeline, index)->encodes ||
             json_add_bool(object, "variable_size", true)) &&
            (!spec->fields || (json_add_u64(object, "size", record_bytes(spec->fields)) &&
                               json_add(object, "fields", record_fields_json(spec->fields)))));
}

static cJSON *parameter_json(const struct pipeline_parameter *parameter)
{
    cJSON *object = cJSON_CreateObject();

    return json_keep_if(object,
                        json_add_string(object, "name", parameter->name) &&
                            json_add_bool(object, "shapes_results", parameter->shapes_results));
}

/* Returns whether the step makes a record, or is told both sides of what it makes. A parameter may
 * turn out to be a lone side. */
static bool sets_own_size(const struct pipeline *pipeline, const struct step *step)
{
    const struct step_spec *spec = step->kind->spec;

    for (unsigned i = 0; spec->options[i].name; i++) {
        const struct option_value *value = &pipeline->options[step->first_option + i];
        const enum option_type type = spec->options[i].type;
        const bool takes_both_sides = type == OPTION_SIZE || type == OPTION_RECTANGLE;

        if (value->parameter
                ? takes_both_sides
                : (takes_both_sides || type == OPTION_SIZE_OR_SIDE) && value->rectangle.height)
            return true;
    }
    return spec->fields;
}

/* Returns whether no result's shape depends on the width or the height of the input. */
static bool has_fixed_size(const struct pipeline *pipeline)
{
    bool is_fixed[VALUES_MAX] = {false};

    for (unsigned i = 0; i < pipeline->step_count; i++)
        is_fixed[VALUE_OF_STEP + i] =
            is_fixed[pipeline->steps[i].input] || sets_own_size(pipeline, &pipeline->steps[i]);
    for (unsigned i = 0; i < pipeline->result_count; i++)
        if (!is_fixed[pipeline->results[i].value])
            return false;
    return true;
}

/* If this is so, a client must not send an array as one flat run, or in pieces. */
static bool reads_axes(const struct pipeline *pipeline)
{
    for (unsigned i = 0; i < pipeline->step_count; i++)
        if (pipeline->steps[i].kind->reads_axes)
            return true;
    return false;
}

static bool add_details(cJSON *reply, const struct pipeline *pipeline)
{
    bool complete = true;
    cJSON *results = cJSON_AddArrayToObject(reply, "results");
    cJSON *parameters = cJSON_AddArrayToObject(reply, "params");
    cJSON *readers = cJSON_AddArrayToObject(reply, "first_steps");
    cJSON *kernels = cJSON_AddArrayToObject(reply, "kernels");
    cJSON *models = cJSON_AddArrayToObject(reply, "models");

    for (unsigned i = 0; i < pipeline->result_count && complete; i++)
        complete = json_add(results, NULL, kind_of_result(pipeline, i));
    for (unsigned i = 0; i < pipeline->parameter_count && complete; i++)
        complete = json_add(parameters, NULL, parameter_json(&pipeline->parameters[i]));
    for (const struct step *step = pipeline->steps;
         step < pipeline->steps + pipeline->step_count && complete; step++)
        complete = (step->input != VALUE_INPUT ||
                    json_add_string(readers, NULL, step->kind->spec->name)) &&
                   (!step->kind->runs_user_code ||
                    json_add_string(kernels, NULL, pipeline_kernel_name(pipeline, step)));
    for (unsigned i = 0; i < pipeline->model_count && complete; i++)
        complete = json_add_string(models, NULL, pipeline->models[i].name);
    if (reads_axes(pipeline))
        complete = complete && json_add_bool(reply, "reads_axes", true);
    if (pipeline->video_step)
        complete = complete &&
                   json_add_string(
                       reply, "codec",
                       video_codec_names[pipeline_video_options(pipeline)[DECODE_CODEC].choice]);
    if (pipeline->decodes)
        complete = complete && json_add_bool(reply, "decodes", true) &&
                   json_add_bool(reply, "fixed_size", has_fixed_size(pipeline));
    return complete && parameters && kernels && models;
}

bool results_add_pipeline(cJSON *reply, const struct pipeline *pipeline, bool details)
{
    return json_add_bool(reply, "record", pipeline->makes_record) &&
           json_add_bool(reply, "output", !pipeline->fits_ring_result) &&
           json_add_bool(reply, "stateful", pipeline->keeps_state) &&
           json_add_u64(reply, "inputs", 1 + pipeline->takes_second) &&
           (!details || add_details(reply, pipeline));
}

static bool add_format(cJSON *object, const struct shape *shape, uint64_t size)
{
    return json_add_string(object, "format", format_infos[shape->format].name) &&
           json_add_u64(object, "width", shape->width) &&
           json_add_u64(object, "height", shape->height) &&
           json_add_u64(object, "channels", shape->channels) && json_add_u64(object, "size", size);
}

static bool add_dimensions(cJSON *object, const struct shape *shape)
{
    bool complete = json_add_string(object, "type", type_infos[shape->type].name);
    cJSON *dimensions = cJSON_AddArrayToObject(object, "shape");

    for (unsigned i = 0; i < shape->rank && complete; i++)
        complete = json_add_u64(dimensions, NULL, shape->dimensions[i]);
    return complete && dimensions;
}

static cJSON *layout_json(const struct pipeline_result *result, const struct shape *shape)
{
    cJSON *object = cJSON_CreateObject();
    bool complete = (!result->name || json_add_string(object, "name", result->name)) &&
                    add_format(object, shape, shape->size) && add_dimensions(object, shape);
    const bool has_transform = shape_has_source(shape) && !shape->is_drawn;
    cJSON *transform = has_transform ? cJSON_AddArrayToObject(object, "to_source") : NULL;

    for (unsigned i = 0; has_transform && i < 6 && complete; i++)
        complete = json_add_double(transform, NULL, shape->to_source[i]);
    return json_keep_if(object, complete);
}

cJSON *results_describe(const struct plan *plan, bool details)
{
    const struct pipeline *pipeline = plan->pipeline;
    const struct plan_value *first = &plan->values[pipeline->results[0].value];
    cJSON *reply = cJSON_CreateObject();
    /* This size is that of the output, which a small record does not need. */
    bool complete = add_format(
        reply, &first->shape,
        first->is_record && ring_result_holds(first->shape.size) ? 0 : first->shape.size);

    if (first->shape.format == FORMAT_ARRAY)
        complete = complete && add_dimensions(reply, &first->shape);
    if (!details && !pipeline->results[0].name)
        return json_keep_if(reply, complete);

    cJSON *results = cJSON_AddArrayToObject(reply, "results");
    for (const struct pipeline_result *result = pipeline->results;
         result < pipeline->results + pipeline->result_count && complete; result++)
        complete = json_add(results, NULL, layout_json(result, &plan->values[result->value].shape));
    return json_keep_if(reply, complete);
}

static cJSON *value_json(const struct plan *plan, unsigned result, const struct run_results *made,
                         uint64_t item)
{
    const struct record_field *fields = pipeline_result_kind(plan->pipeline, result)->spec->fields;
    const struct shape *shape = &plan->values[plan->pipeline->results[result].value].shape;
    const uint8_t *bytes = made->outputs[result] + item * shape->size;
    struct ring_layout layout = {.size = shape->size};

    if (made->layouts)
        memcpy(&layout,
               made->layouts + (item * plan->pipeline->result_count + result) * sizeof layout,
               sizeof layout);
    if (layout.flags & LAYOUT_SKIPPED)
        return cJSON_CreateNull();
    if (fields)
        return record_json(fields, bytes);

    cJSON *object = cJSON_CreateObject();
    char *text = base64_encode(bytes, layout.size);
    object =
        json_keep_if(object, text && add_format(object, shape, layout.size) &&
                                 (shape->format != FORMAT_ARRAY || add_dimensions(object, shape)) &&
                                 json_add_string(object, "data", text));
    free(text);
    return object;
}

static cJSON *item_json(const struct plan *plan, const struct run_results *made, uint64_t item)
{
    const struct pipeline *pipeline = plan->pipeline;

    if (!pipeline->results[0].name)
        return value_json(plan, 0, made, item);

    cJSON *object = cJSON_CreateObject();
    bool complete = true;
    for (unsigned i = 0; i < pipeline->result_count && complete; i++)
        complete = json_add(object, pipeline->results[i].name, value_json(plan, i, made, item));
    return json_keep_if(object, complete);
}

cJSON *results_of_run(const struct plan *plan, const struct run_results *made, uint64_t stack)
{
    if (!stack)
        return item_json(plan, made, 0);

    cJSON *reply = cJSON_CreateObject();
    cJSON *items = cJSON_AddArrayToObject(reply, "items");
    bool complete = true;
    for (uint64_t item = 0; item < stack && complete; item++)
        complete = json_add(items, NULL, item_json(plan, made, item));
    return json_keep_if(reply, complete);
}
