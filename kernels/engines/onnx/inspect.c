#include "kernels/engines/onnx/inspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORTS_MAX (MODEL_INPUTS_MAX + MODEL_OUTPUTS_MAX)

/* The signature's symbols may be cut short, so these tell them apart. */
struct symbols {
    unsigned count;
    char *names[MODEL_SYMBOLS_MAX];
};

static enum element_type type_of_element(unsigned element)
{
#define X(symbol, number, name, bytes) element == ORT_##symbol ? TYPE_##symbol:
    return element == ORT_BOOL ? TYPE_U8 : TYPE_TABLE(X) TYPE_COUNT;
#undef X
}

/* A dimension stays unnamed if there is no room for its symbol. */
static int64_t find_symbol(struct symbols *symbols, const char *name)
{
    unsigned index = 0;

    if (!name || !*name)
        return DIMENSION_UNNAMED;
    while (index < symbols->count && strcmp(symbols->names[index], name) != 0)
        index++;
    if (index == MODEL_SYMBOLS_MAX)
        return DIMENSION_UNNAMED;
    if (index == symbols->count) {
        symbols->names[index] = strdup(name);
        if (!symbols->names[index])
            return DIMENSION_UNNAMED;
        symbols->count++;
    }
    return DIMENSION_SYMBOL - (int64_t)index;
}

static enum status read_type(const struct model_runtime *runtime, const OrtTypeInfo *info,
                             struct symbols *symbols, struct model_port *port, unsigned *element,
                             struct error *error)
{
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    const char *names[RANK_MAX] = {NULL};
    unsigned kind = 0;
    size_t rank = 0;

    port->type = TYPE_COUNT;
    port->rank = RANK_UNKNOWN;
    if (ORT(GetOnnxTypeFromTypeInfo, info, &kind))
        return error_status(error);
    if (kind != ORT_TENSOR)
        return STATUS_OK;
    if (ORT(CastTypeInfoToTensorInfo, info, &tensor) ||
        ORT(GetTensorElementType, tensor, element) || ORT(GetDimensionsCount, tensor, &rank))
        return error_status(error);
    if (rank > RANK_MAX)
        return STATUS_OK;
    port->type = (uint8_t)type_of_element(*element);
    if (!runtime->library.api.TensorTypeAndShape_HasShape(tensor))
        return STATUS_OK;
    if (ORT(GetDimensions, tensor, port->dimensions, rank) ||
        ORT(GetSymbolicDimensions, tensor, names, rank))
        return error_status(error);
    port->rank = (uint8_t)rank;
    for (size_t i = 0; i < rank; i++)
        if (port->dimensions[i] < 0)
            port->dimensions[i] = find_symbol(symbols, names[i]);
    return STATUS_OK;
}

static enum status read_port(const struct model_runtime *runtime, const OrtSession *model,
                             bool is_input, size_t index, struct symbols *symbols,
                             struct inspection *inspection, struct error *error)
{
    struct model_signature *signature = &inspection->signature;
    struct model_port *port = is_input ? &signature->inputs[index] : &signature->outputs[index];
    OrtAllocator *allocator = (OrtAllocator *)runtime->host_allocator;
    OrtTypeInfo *info = NULL;
    unsigned element = 0;
    char *name = NULL;
    enum status status = is_input ? ORT(SessionGetInputName, model, index, allocator, &name)
                                  : ORT(SessionGetOutputName, model, index, allocator, &name);

    if (status)
        return status;
    if (snprintf(port->name, sizeof port->name, "%s", name) > (int)MODEL_PORT_NAME_MAX)
        status = failure(error, STATUS_BAD_MODEL,
                         "the name of the model's %s \"%.40s...\" has more than %u bytes: export "
                         "it with a shorter one",
                         is_input ? "input" : "output", name, MODEL_PORT_NAME_MAX);
    runtime->host_allocator->Free(runtime->host_allocator, name);
    if (!status)
        status = is_input ? ORT(SessionGetInputTypeInfo, model, index, &info)
                          : ORT(SessionGetOutputTypeInfo, model, index, &info);
    if (!status)
        status = read_type(runtime, info, symbols, port, &element, error);
    if (is_input)
        inspection->input_elements[index] = element;
    runtime->library.api.ReleaseTypeInfo(info);
    return status;
}

static enum status read_signature(const struct model_runtime *runtime, const OrtSession *model,
                                  struct inspection *inspection, struct error *error)
{
    struct model_signature *signature = &inspection->signature;
    struct symbols symbols = {0};
    enum status status = STATUS_OK;
    size_t inputs = 0;
    size_t outputs = 0;

    if (ORT(SessionGetInputCount, model, &inputs) || ORT(SessionGetOutputCount, model, &outputs))
        return error_status(error);
    if (!inputs || inputs > MODEL_INPUTS_MAX || !outputs || outputs > MODEL_OUTPUTS_MAX)
        return failure(error, STATUS_BAD_MODEL,
                       "the model has %zu inputs and %zu outputs: export it with 1 to %u inputs "
                       "and 1 to %u outputs",
                       inputs, outputs, MODEL_INPUTS_MAX, MODEL_OUTPUTS_MAX);
    signature->input_count = (uint8_t)inputs;
    signature->output_count = (uint8_t)outputs;
    for (size_t i = 0; i < inputs + outputs && !status; i++)
        status = read_port(runtime, model, i < inputs, i < inputs ? i : i - inputs, &symbols,
                           inspection, error);
    for (unsigned i = 0; i < symbols.count; i++) {
        (void)snprintf(signature->symbols[i], MODEL_SYMBOL_BYTES, "%s", symbols.names[i]);
        free(symbols.names[i]);
    }
    return status;
}

/* A graph would repeat one run's choices, sizes or random numbers. */
static bool varies_between_runs(const char *type)
{
    static const char *const types[] = {
        "BeamSearch",  "Bernoulli",   "Compress",          "Dropout", "GreedySearch", "If",
        "Loop",        "Multinomial", "NonMaxSuppression", "NonZero", "Sampling",     "Scan",
        "SequenceMap", "Unique",      "WhisperBeamSearch"};

    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        if (strcmp(type, types[i]) == 0)
            return true;
    return strncmp(type, "Random", strlen("Random")) == 0;
}

static void add_cpu_node(struct model_placement *placement, const char *type, const char *name)
{
    const size_t used = strlen(placement->cpu_nodes);
    char line[128];

    (void)snprintf(line, sizeof line, "%s%s%s", type, *name ? " " : "", name);
    for (char *at = strchr(line, '\n'); at; at = strchr(at, '\n'))
        *at = ' ';
    if (used + strlen(line) + 2 <= sizeof placement->cpu_nodes)
        memcpy(stpcpy(placement->cpu_nodes + used, line), "\n", 2);
    placement->cpu_node_count++;
}

static enum status read_nodes(const struct model_runtime *runtime, const OrtSession *model,
                              struct inspection *inspection, struct error *error)
{
    const OrtEpAssignedSubgraph *const *parts = NULL;
    size_t part_count = 0;

    if (ORT(Session_GetEpGraphAssignmentInfo, model, &parts, &part_count))
        return error_status(error);
    for (size_t p = 0; p < part_count; p++) {
        const OrtEpAssignedNode *const *nodes = NULL;
        const char *provider = NULL;
        size_t count = 0;

        if (ORT(EpAssignedSubgraph_GetEpName, parts[p], &provider) ||
            ORT(EpAssignedSubgraph_GetNodes, parts[p], &nodes, &count))
            return error_status(error);
        for (size_t i = 0; i < count; i++) {
            const char *type = NULL;
            const char *name = NULL;

            if (ORT(EpAssignedNode_GetOperatorType, nodes[i], &type) ||
                ORT(EpAssignedNode_GetName, nodes[i], &name))
                return error_status(error);
            if (strcmp(provider, "CPUExecutionProvider") == 0)
                add_cpu_node(&inspection->placement, type, name);
            inspection->has_convolutions |= strstr(type, "Conv") != NULL;
            inspection->reads_shapes |= strcmp(type, "Shape") == 0;
            inspection->suits_graphs &= !varies_between_runs(type);
        }
    }
    return STATUS_OK;
}

/* A node on the CPU that works only on shapes does not stop a graph. One that reads an input or
 * makes an output does. So does one in between, and the capture finds the copies for it. */
static enum status check_ports_are_on_gpu(const struct model_runtime *runtime,
                                          const OrtSession *model, struct inspection *inspection,
                                          struct error *error)
{
    const size_t inputs = inspection->signature.input_count;
    const size_t outputs = inspection->signature.output_count;
    const OrtMemoryInfo *places[PORTS_MAX] = {NULL};

    if (ORT(SessionGetMemoryInfoForInputs, model, places, inputs) ||
        ORT(SessionGetMemoryInfoForOutputs, model, places + inputs, outputs))
        return error_status(error);
    for (size_t i = 0; i < inputs + outputs; i++) {
        unsigned device = 0;

        if (places[i])
            runtime->library.api.MemoryInfoGetDeviceType(places[i], &device);
        inspection->suits_graphs &= device == ORT_ON_GPU;
    }
    return STATUS_OK;
}

enum status inspect_model(const struct model_runtime *runtime, const OrtSession *model,
                          struct inspection *inspection, struct error *error)
{
    struct error unused;

    memset(inspection, 0, sizeof *inspection);
    inspection->suits_graphs = runtime->is_cuda;
    if (read_signature(runtime, model, inspection, error) ||
        (runtime->is_cuda && read_nodes(runtime, model, inspection, error)))
        return error_status(error);
    if (runtime->is_cuda && check_ports_are_on_gpu(runtime, model, inspection, &unused))
        inspection->suits_graphs = false;
    return STATUS_OK;
}

enum status inspect_tensor(const struct model_runtime *runtime, const OrtValue *tensor,
                           struct model_array *array, struct error *error)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    int64_t dimensions[RANK_MAX] = {0};
    unsigned element = 0;
    size_t rank = 0;
    const bool has_failed = ORT(GetTensorTypeAndShape, tensor, &info) ||
                            ORT(GetTensorElementType, info, &element) ||
                            ORT(GetDimensionsCount, info, &rank) ||
                            ORT(GetDimensions, info, dimensions, min_u64(rank, RANK_MAX));

    runtime->library.api.ReleaseTensorTypeAndShapeInfo(info);
    *array = (struct model_array){.type = TYPE_COUNT};
    if (has_failed)
        return error_status(error);
    if (rank > RANK_MAX)
        return STATUS_OK;
    array->type = type_of_element(element);
    array->rank = (uint32_t)rank;
    for (size_t i = 0; i < rank; i++)
        array->dimensions[i] = (uint64_t)dimensions[i];
    return STATUS_OK;
}
