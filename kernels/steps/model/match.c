#include "kernels/steps/model/match.h"

#include "kernels/steps/model/predict.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAMES_BYTES 120U

struct matcher {
    const struct model_signature *signature;
    const struct match_request *request;
    const struct shape *given[MODEL_INPUTS_MAX];
    uint32_t added; /* a bit for each input that is given without its first axis */
};

static const char *list_names(const struct model_port *ports, unsigned count,
                              char names[NAMES_BYTES])
{
    names[0] = '\0';
    for (unsigned i = 0; i < count; i++)
        (void)snprintf(names + strlen(names), NAMES_BYTES - strlen(names), "%s%.40s", i ? ", " : "",
                       ports[i].name);
    return names;
}

static unsigned find_port(const struct model_port *ports, unsigned count, const char *name)
{
    unsigned index = 0;

    while (index < count && strcmp(ports[index].name, name) != 0)
        index++;
    return index;
}

static enum status choose_output(const struct matcher *matcher, struct model_call *call,
                                 struct error *error)
{
    const struct model_signature *signature = matcher->signature;
    const char *name = matcher->request->output_name;
    uint64_t index = name ? find_port(signature->outputs, signature->output_count, name) : 0;
    char names[NAMES_BYTES];

    if (name && index == signature->output_count && !name[strspn(name, "0123456789")])
        index = strtoull(name, NULL, 10);
    if (index >= signature->output_count)
        return failure(error, STATUS_BAD_PIPELINE, "it has no output \"%.40s\", only %s",
                       name ? name : "",
                       list_names(signature->outputs, signature->output_count, names));
    call->output_index = (uint8_t)index;
    if (signature->outputs[index].type >= TYPE_COUNT)
        return failure(
            error, STATUS_BAD_MODEL,
            "its output \"%.40s\" is not an array of numbers: choose another with output=",
            signature->outputs[index].name);
    return STATUS_OK;
}

/* Finds what the job gives for each input. */
static enum status assign_inputs(struct matcher *matcher, struct model_call *call,
                                 struct error *error)
{
    const struct model_signature *signature = matcher->signature;
    const struct named_arrays *arrays = matcher->request->arrays;
    const unsigned count = signature->input_count;
    char names[NAMES_BYTES];

    if (count == 0)
        return failure(error, STATUS_BAD_MODEL, "it takes no input");
    matcher->given[0] = arrays || count > 1 ? NULL : matcher->request->in;
    for (unsigned i = 0; arrays && i < arrays->count; i++) {
        const struct named_array *array = &arrays->arrays[i];
        const unsigned index = find_port(signature->inputs, count, array->name);

        if (index == count)
            return failure(error, STATUS_BAD_SHAPE, "it has no input \"%.40s\", only %s",
                           array->name, list_names(signature->inputs, count, names));
        matcher->given[index] = &array->shape;
        call->offsets[index] = array->offset;
    }
    for (unsigned i = 0; i < count; i++)
        if (!matcher->given[i])
            return failure(error, STATUS_BAD_SHAPE,
                           "it takes the named arrays %s, and the item lacks \"%.40s\"",
                           list_names(signature->inputs, count, names), signature->inputs[i].name);
    return STATUS_OK;
}

static const char *advice_for(const struct model_port *port, const struct shape *shape)
{
    const enum format_family family = shape_family(shape);

    if (shape->size == 0)
        return ", which is empty";
    if (shape->format == FORMAT_BYTES && port->rank > 2)
        return ": for an image file, start with decode";
    if (family == FAMILY_YUV || (family == FAMILY_PIXELS && port->type != TYPE_U8))
        return family == FAMILY_YUV ? ": put convert and tensor before it"
                                    : ": put tensor before it";
    if (family == FAMILY_TENSOR && port->rank == 4 && port->dimensions[3] == shape->channels &&
        port->dimensions[1] != shape->channels)
        return ": use tensor:layout=hwc";
    return "";
}

static enum status refuse_input(const struct matcher *matcher, unsigned index, struct error *error)
{
    const struct model_port *port = &matcher->signature->inputs[index];
    const struct shape *shape = matcher->given[index];
    struct model_port given = {.type = shape->type, .rank = shape->rank};
    char texts[2][PORT_TEXT_BYTES];

    for (unsigned axis = 0; axis < shape->rank; axis++)
        given.dimensions[axis] = (int64_t)shape->dimensions[axis];
    return failure(error, STATUS_BAD_SHAPE, "its input \"%.40s\" takes %s, and the item is %s%s",
                   port->name, model_port_text(matcher->signature, port, texts[0]),
                   model_port_text(matcher->signature, &given, texts[1]), advice_for(port, shape));
}

/* The size of an axis that is added is checked later. */
static bool fit_input(struct matcher *matcher, unsigned index, struct model_array *array)
{
    const struct model_port *port = &matcher->signature->inputs[index];
    const struct shape *shape = matcher->given[index];
    const unsigned added = port->rank == shape->rank + 1;

    if (shape->size == 0 || shape_family(shape) == FAMILY_YUV ||
        (shape->type != port->type && !(shape->type == TYPE_F32 && port->type == TYPE_F16)) ||
        (port->rank != RANK_UNKNOWN && port->rank != shape->rank + added))
        return false;
    matcher->added |= added << index;
    *array = (struct model_array){shape->type, shape->rank + added, {added}};
    memcpy(array->dimensions + added, shape->dimensions, shape->rank * sizeof *shape->dimensions);
    for (unsigned axis = added; port->rank != RANK_UNKNOWN && axis < port->rank; axis++)
        if (port->dimensions[axis] >= 0 &&
            (uint64_t)port->dimensions[axis] != array->dimensions[axis])
            return false;
    return true;
}

/* Items can be joined along the first axis if each input has one item there, and if that axis is
 * free in all of the inputs, or has the same size in all. */
static bool has_batch_axis(const struct matcher *matcher, const struct trial_inputs *shapes)
{
    const struct model_port *ports = matcher->signature->inputs;

    for (unsigned i = 0; i < matcher->signature->input_count; i++) {
        const int64_t size = ports[i].dimensions[0];

        if (ports[i].rank == RANK_UNKNOWN || ports[i].rank == 0 || size == 0 ||
            shapes->inputs[i].dimensions[0] != 1 ||
            (size != ports[0].dimensions[0] && (size > 0 || ports[0].dimensions[0] > 0)))
            return false;
    }
    return true;
}

static enum status fit_inputs(struct matcher *matcher, struct model_call *call, struct error *error)
{
    const struct model_signature *signature = matcher->signature;

    for (unsigned i = 0; i < signature->input_count; i++) {
        if (!fit_input(matcher, i, &call->shapes.inputs[i]))
            return refuse_input(matcher, i, error);
        call->input_bytes += matcher->given[i]->size;
    }
    call->shapes.has_batch_axis = has_batch_axis(matcher, &call->shapes);
    for (unsigned i = 0; i < signature->input_count && !call->shapes.has_batch_axis; i++)
        if ((matcher->added >> i & 1) && signature->inputs[i].dimensions[0] >= 0 &&
            signature->inputs[i].dimensions[0] != 1)
            return refuse_input(matcher, i, error);
    return STATUS_OK;
}

/* Sets the call's output. It takes the batch axis away if the outputs cannot be split. */
static enum status find_output(const struct model_facts *facts, struct model_call *call,
                               struct error *error)
{
    const struct model_signature *signature = &facts->signature;
    const bool trusts_symbols =
        atomic_load(&facts->trials.has_agreed) && !atomic_load(&facts->trials.has_disagreed);
    struct trial_outputs tried;
    struct symbol_sizes symbols;

    predict_symbols(signature, &call->shapes, &symbols);
    if (symbols.clashing)
        return failure(error, STATUS_BAD_SHAPE,
                       "its inputs share the dimension \"%s\", and the item's arrays differ in it",
                       signature->symbols[__builtin_ctzll(symbols.clashing)]);
    if (predict_output(signature, &call->shapes, trusts_symbols ? &symbols : NULL,
                       call->output_index, &call->output))
        return STATUS_OK;
    if (!trials_find(&facts->trials, &call->shapes, &tried))
        return failure(error, STATUS_NEEDS_TRIAL, "it needs a trial run");
    call->output = tried.outputs[call->output_index];
    if (call->shapes.has_batch_axis && !tried.batches && signature->inputs[0].dimensions[0] > 1)
        return failure(error, STATUS_BAD_SHAPE,
                       "its outputs cannot be split among a batch's items: give a whole batch as "
                       "one array");
    call->shapes.has_batch_axis &= tried.batches;
    return STATUS_OK;
}

static enum status match(const struct model_facts *facts, const struct match_request *request,
                         struct model_call *call, struct shape *out, struct error *error)
{
    struct matcher matcher = {.signature = &facts->signature, .request = request};
    const int64_t batch = facts->signature.inputs[0].dimensions[0];
    const struct model_array *output = &call->output;

    *call = (struct model_call){0};
    if (choose_output(&matcher, call, error) || assign_inputs(&matcher, call, error) ||
        fit_inputs(&matcher, call, error) || find_output(facts, call, error))
        return error_status(error);
    call->items_max = !call->shapes.has_batch_axis ? 1 : batch > 0 ? (uint64_t)batch : UINT64_MAX;

    /* The result loses the axis that the item was given. */
    const unsigned removed = matcher.added && output->rank && output->dimensions[0] == 1;
    if (shape_of_array(out, output->type, output->rank - removed, output->dimensions + removed,
                       error))
        return error_status(error);
    if (out->size == 0)
        return failure(error, STATUS_BAD_SHAPE,
                       "the size of its output \"%.40s\" depends on the data, and cubatch needs a "
                       "fixed one",
                       facts->signature.outputs[call->output_index].name);
    return STATUS_OK;
}

enum status model_match(const struct model_facts *facts, const struct match_request *request,
                        struct model_call *call, struct shape *out, struct error *error)
{
    if (match(facts, request, call, out, error))
        return failure(error, error_status(error), "model %.40s: %s", request->model_name,
                       error->message);
    return STATUS_OK;
}
