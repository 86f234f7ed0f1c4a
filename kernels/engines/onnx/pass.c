#include "kernels/engines/onnx/pass.h"

#include <string.h>

_Static_assert(MODEL_ITEMS_MAX <= BATCH_ROWS_ITEMS, "every item has a row");

static uint64_t count_input_bytes(const struct pass_shape *shape, unsigned input)
{
    uint64_t size = 0;

    return __builtin_mul_overflow(model_array_bytes(&shape->item.inputs[input]), shape->row_count,
                                  &size)
               ? UINT64_MAX
               : size;
}

enum status pass_allocate_inputs(struct model_session *session, const struct pass_shape *shape,
                                 struct pass *pass, struct error *error)
{
    for (unsigned i = 0; i < session->inspection.signature.input_count; i++) {
        pass->tensors.inputs[i] =
            arena_allocate(&session->arena, count_input_bytes(shape, i), false);
        if (!pass->tensors.inputs[i]) {
            *error = session->arena.refusal;
            return error_status(error);
        }
    }
    return STATUS_OK;
}

enum status pass_gather(struct model_session *session, const struct pass_shape *shape,
                        const struct tensors *tensors, const struct model_batch *batch,
                        struct error *error)
{
    for (unsigned i = 0; i < session->inspection.signature.input_count; i++) {
        struct batch_rows rows = {.batch = tensors->inputs[i],
                                  .row_bytes = model_array_bytes(&shape->item.inputs[i]),
                                  .row_count = shape->row_count};

        if (batch && batch->shapes.inputs[i].type != shape->item.inputs[i].type)
            rows.conversion = CONVERSION_TO_HALF;
        else if (session->inspection.input_elements[i] == ORT_BOOL)
            rows.conversion = CONVERSION_TO_BOOL;
        for (uint32_t item = 0; batch && item < batch->count; item++)
            rows.items[item] = (uint8_t *)batch->items[item].inputs[i];
        if (session->stream.calls->gather(&session->stream, &rows, error))
            return error_status(error);
    }
    return STATUS_OK;
}

static enum status bind_input(const struct model_session *session, const struct pass_shape *shape,
                              unsigned index, struct pass *pass, struct error *error)
{
    const struct model_runtime *runtime = session->runtime;
    const struct model_array *array = &shape->item.inputs[index];
    int64_t dimensions[RANK_MAX];
    OrtValue *value = NULL;

    for (unsigned d = 0; d < RANK_MAX; d++)
        dimensions[d] = (int64_t)(array->dimensions[d] * (d == 0 ? shape->row_count : 1));

    const bool has_failed =
        ORT(CreateTensorWithDataAsOrtValue, session->memory_info, pass->tensors.inputs[index],
            count_input_bytes(shape, index), dimensions, array->rank,
            session->inspection.input_elements[index], &value) ||
        ORT(BindInput, pass->binding, session->inspection.signature.inputs[index].name, value);
    runtime->library.api.ReleaseValue(value);
    return has_failed ? error_status(error) : STATUS_OK;
}

static enum status read_outputs(const struct model_session *session, struct pass *pass,
                                struct error *error)
{
    const struct model_runtime *runtime = session->runtime;
    const struct model_signature *signature = &session->inspection.signature;
    size_t next = 0;

    if (ORT(GetBoundOutputValues, pass->binding, (OrtAllocator *)runtime->host_allocator,
            &pass->values, &pass->value_count))
        return error_status(error);
    for (unsigned i = 0; i < signature->output_count; i++) {
        void *data = NULL;

        pass->tensors.output_shapes[i] = (struct model_array){.type = TYPE_COUNT};
        if (signature->outputs[i].type == TYPE_COUNT)
            continue;
        if (next == pass->value_count)
            return failure(error, STATUS_BAD_MODEL,
                           "the model has two outputs of one name: export it with each once");
        if (inspect_tensor(runtime, pass->values[next], &pass->tensors.output_shapes[i], error) ||
            ORT(GetTensorMutableData, pass->values[next], &data))
            return error_status(error);
        pass->tensors.outputs[i] = data;
        next++;
    }
    return STATUS_OK;
}

/* ONNX Runtime runs every node whatever is asked for. So every output is bound, and one graph
 * serves all batches of a shape. */
enum status pass_start(struct model_session *session, const struct pass_shape *shape,
                       struct pass *pass, struct error *error)
{
    const struct model_runtime *runtime = session->runtime;
    const struct model_signature *signature = &session->inspection.signature;

    if (ORT(CreateIoBinding, session->model, &pass->binding))
        return error_status(error);
    for (unsigned i = 0; i < signature->input_count; i++)
        if (bind_input(session, shape, i, pass, error))
            return error_status(error);
    for (unsigned i = 0; i < signature->output_count; i++)
        if (signature->outputs[i].type != TYPE_COUNT &&
            ORT(BindOutputToDevice, pass->binding, signature->outputs[i].name,
                session->memory_info))
            return error_status(error);

    OrtStatus *result =
        runtime->library.api.RunWithBinding(session->model, session->run_options, pass->binding);
    if (runtime_check(runtime, result, "the model fails", error))
        return error_status(error);
    return read_outputs(session, pass, error);
}

bool array_has_rows(const struct model_array *whole, const struct model_array *one,
                    uint64_t row_count)
{
    struct model_array joined = *one;

    joined.dimensions[0] = row_count;
    return one->rank && one->dimensions[0] == 1 && memcmp(whole, &joined, sizeof joined) == 0;
}

static const char *describe_array(const struct model_signature *signature,
                                  const struct model_array *array, char text[PORT_TEXT_BYTES])
{
    struct model_port port = {.type = (uint8_t)array->type, .rank = (uint8_t)array->rank};

    for (unsigned d = 0; d < array->rank; d++)
        port.dimensions[d] = (int64_t)array->dimensions[d];
    return model_port_text(signature, &port, text);
}

static enum status check_output(const struct model_signature *signature, unsigned index,
                                const struct model_array *made, uint64_t row_count,
                                const struct model_batch *batch, struct error *error)
{
    struct model_array expected = batch->outputs[index];
    char texts[2][PORT_TEXT_BYTES];

    if (array_has_rows(made, &expected, row_count) ||
        (batch->count == 1 && memcmp(made, &expected, sizeof expected) == 0))
        return STATUS_OK;
    expected.dimensions[0] *= row_count;
    return failure(error, STATUS_BAD_SHAPE,
                   "the model's output \"%.40s\" is %s where %s was expected: export it with a "
                   "size that follows from the inputs' shapes, and not from their data",
                   signature->outputs[index].name, describe_array(signature, made, texts[0]),
                   describe_array(signature, &expected, texts[1]));
}

enum status pass_scatter(struct model_session *session, const struct pass_shape *shape,
                         const struct tensors *tensors, const struct model_batch *batch,
                         struct error *error)
{
    const struct model_signature *signature = &session->inspection.signature;

    for (unsigned i = 0; i < signature->output_count; i++)
        if (batch->wanted >> i & 1 &&
            check_output(signature, i, &tensors->output_shapes[i], shape->row_count, batch, error))
            return error_status(error);
    for (unsigned i = 0; i < signature->output_count; i++) {
        if (!(batch->wanted >> i & 1))
            continue;

        struct batch_rows rows = {.batch = tensors->outputs[i],
                                  .row_bytes = model_array_bytes(&batch->outputs[i]),
                                  .row_count = batch->count};
        for (uint32_t item = 0; item < batch->count; item++)
            rows.items[item] = batch->items[item].outputs[i];
        if (rows.row_bytes && session->stream.calls->scatter(&session->stream, &rows, error))
            return error_status(error);
    }
    return STATUS_OK;
}

void pass_clear(struct model_session *session, struct pass *pass)
{
    const struct model_runtime *runtime = session->runtime;

    for (size_t i = 0; i < pass->value_count; i++)
        runtime->library.api.ReleaseValue(pass->values[i]);
    if (pass->values)
        runtime->host_allocator->Free(runtime->host_allocator, pass->values);
    runtime->library.api.ReleaseIoBinding(pass->binding);
    for (unsigned i = 0; i < MODEL_INPUTS_MAX; i++)
        arena_free(&session->arena, pass->tensors.inputs[i]);
}
