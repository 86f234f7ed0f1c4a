#include "proto/model/onnx.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* These two are protobuf's own limits. */
#define FILE_BYTES_MAX ((uint64_t)INT32_MAX)
#define DEPTH_MAX 100U

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_BYTES = 2,
    WIRE_32_BITS = 5,
};

/* These are the messages of onnx.proto that can contain a tensor. */
enum message_kind {
    ONNX_OTHER,
    ONNX_MODEL,
    ONNX_TRAINING,
    ONNX_FUNCTION,
    ONNX_GRAPH,
    ONNX_NODE,
    ONNX_ATTRIBUTE,
    ONNX_SPARSE_TENSOR,
    ONNX_TENSOR,
};

enum field_number {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
    FIELD_NUMBERS = 26,
};

/* The kind of message in each field of each message. */
static const uint8_t children[ONNX_TENSOR][FIELD_NUMBERS] = {
    [ONNX_MODEL] = {[MODEL_GRAPH] = ONNX_GRAPH, [20] = ONNX_TRAINING, [25] = ONNX_FUNCTION},
    [ONNX_TRAINING] = {[1] = ONNX_GRAPH, [2] = ONNX_GRAPH},
    [ONNX_FUNCTION] = {[7] = ONNX_NODE, [11] = ONNX_ATTRIBUTE},
    [ONNX_GRAPH] = {[1] = ONNX_NODE, [5] = ONNX_TENSOR, [15] = ONNX_SPARSE_TENSOR},
    [ONNX_NODE] = {[5] = ONNX_ATTRIBUTE},
    [ONNX_ATTRIBUTE] = {[5] = ONNX_TENSOR,
                        [6] = ONNX_GRAPH,
                        [10] = ONNX_TENSOR,
                        [11] = ONNX_GRAPH,
                        [22] = ONNX_SPARSE_TENSOR,
                        [23] = ONNX_SPARSE_TENSOR},
    [ONNX_SPARSE_TENSOR] = {[1] = ONNX_TENSOR, [2] = ONNX_TENSOR},
};

struct bytes {
    const uint8_t *at;
    uint64_t size;
};

struct field {
    uint64_t number;
    uint64_t type;
    uint64_t value;
    struct bytes bytes;
};

struct external_data {
    struct bytes location;
    uint64_t offset;
    uint64_t length;
};

static bool read_varint(struct bytes *rest, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && rest->size; shift += 7) {
        const uint8_t byte = *rest->at++;

        rest->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* It refuses what another parser might read differently: groups, and tags of over 32 bits. */
static bool read_field(struct bytes *rest, struct field *field)
{
    uint64_t tag = 0;
    uint64_t size = 0;

    if (!read_varint(rest, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    *field = (struct field){.number = tag >> 3, .type = tag & 7};
    if (field->type == WIRE_VARINT)
        return read_varint(rest, &field->value);
    if (field->type == WIRE_64_BITS || field->type == WIRE_32_BITS)
        size = field->type == WIRE_64_BITS ? 8 : 4;
    else if (field->type != WIRE_BYTES || !read_varint(rest, &size))
        return false;
    if (size > rest->size)
        return false;
    field->bytes = (struct bytes){rest->at, size};
    *rest = (struct bytes){rest->at + size, rest->size - size};
    return true;
}

static enum status fail_as_damaged(struct error *error)
{
    return failure(error, STATUS_BAD_MODEL,
                   "the file is not an ONNX model, or is cut short or damaged: export or download "
                   "it again");
}

static bool equals(struct bytes bytes, const char *text)
{
    return bytes.size == strlen(text) && memcmp(bytes.at, text, bytes.size) == 0;
}

static bool read_decimal(struct bytes text, uint64_t *number)
{
    *number = 0;
    for (uint64_t i = 0; i < text.size; i++) {
        if (i == 18 || text.at[i] < '0' || text.at[i] > '9')
            return false;
        *number = *number * 10 + (uint64_t)(text.at[i] - '0');
    }
    return text.size > 0;
}

static bool read_entry(struct bytes rest, struct external_data *data)
{
    struct bytes key = {rest.at, 0};
    struct bytes value = {rest.at, 0};

    for (struct field field; rest.size;) {
        if (!read_field(&rest, &field))
            return false;
        if (field.type == WIRE_BYTES && field.number == ENTRY_KEY)
            key = field.bytes;
        if (field.type == WIRE_BYTES && field.number == ENTRY_VALUE)
            value = field.bytes;
    }
    if (equals(key, "offset"))
        return read_decimal(value, &data->offset);
    if (equals(key, "length"))
        return read_decimal(value, &data->length);
    if (!equals(key, "location"))
        return true;

    const bool is_first = !data->location.at;
    data->location = value;
    return is_first;
}

static enum status copy_name(char name[WEIGHTS_NAME_MAX + 1], struct bytes location,
                             struct error *error)
{
    if (!location.size || location.size > WEIGHTS_NAME_MAX || memchr(location.at, 0, location.size))
        return failure(error, STATUS_BAD_MODEL,
                       "a tensor of the model is in a separate file, whose name is not a text of 1 "
                       "to %u bytes",
                       WEIGHTS_NAME_MAX);
    memcpy(name, location.at, location.size);
    name[location.size] = '\0';

    /* To ONNX Runtime, some names that start with a star stand for an address in its process. */
    bool leaves = *name == '/' || *name == '*';
    for (const char *part = name; *part; part += strcspn(part, "/"), part += *part == '/')
        leaves |= strcspn(part, "/") == 2 && strncmp(part, "..", 2) == 0;
    if (leaves)
        return failure(error, STATUS_BAD_MODEL,
                       "the model's weights \"%.80s\" are outside its folder: save it with its "
                       "weights beside it",
                       name);
    return STATUS_OK;
}

/* A location counts even if the tensor does not say that it is external. Protobuf merges a message
 * that is given twice, so another part of the tensor could say so. */
static enum status read_tensor(struct bytes rest, onnx_visit *visit, void *context,
                               struct error *error)
{
    struct external_data data = {0};
    char name[WEIGHTS_NAME_MAX + 1];
    bool is_external = false;

    for (struct field field; rest.size;) {
        if (!read_field(&rest, &field) ||
            (field.number == TENSOR_EXTERNAL_DATA && field.type == WIRE_BYTES &&
             !read_entry(field.bytes, &data)))
            return fail_as_damaged(error);
        is_external |= field.number == TENSOR_DATA_LOCATION && field.value;
    }
    if (!is_external && !data.location.at)
        return STATUS_OK;
    if (copy_name(name, data.location, error))
        return error_status(error);
    return visit(context, name, data.offset + data.length, error);
}

enum status onnx_check_head(const uint8_t *head, uint64_t file_size, struct error *error)
{
#define EXPORT ": export it to ONNX first"
#define WEB_PAGE "a web page: download the model's file itself"
#define OTHER(offset, mark, cause)                                                                 \
    {                                                                                              \
        offset, sizeof(mark) - 1, mark, cause                                                      \
    }
    static const struct {
        uint8_t offset;
        uint8_t size;
        const char *mark;
        const char *cause;
    } others[] = {
        OTHER(0, "version https://git-lfs", "a Git LFS pointer: fetch the model with git lfs pull"),
        OTHER(0, "PK\3\4", "a zip archive, as PyTorch and Keras save" EXPORT),
        OTHER(0, "\x80\2", "a pickle, as PyTorch saves" EXPORT),
        OTHER(0, "\x80\3", "a pickle, as PyTorch saves" EXPORT),
        OTHER(0, "\x80\4", "a pickle, as PyTorch saves" EXPORT),
        OTHER(0, "\x80\5", "a pickle, as PyTorch saves" EXPORT),
        OTHER(4, "\0\0\0\0{", "in the safetensors format, which has only weights" EXPORT),
        OTHER(0, "GGUF", "in the GGUF format" EXPORT),
        OTHER(0, "\x89HDF", "in the HDF5 format" EXPORT),
        OTHER(4, "TFL3", "a TensorFlow Lite model" EXPORT),
        OTHER(4, "ORTM", "in ONNX Runtime's own format: use the .onnx file that it was made from"),
        OTHER(0, "\x1f\x8b", "compressed with gzip: unpack it first"),
        OTHER(0, "<!", WEB_PAGE),
        OTHER(0, "<html", WEB_PAGE),
        OTHER(0, "<?xml", WEB_PAGE),
    };

    if (file_size == 0)
        return failure(error, STATUS_BAD_MODEL, "the file is empty");
    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++)
        if (file_size >= (uint64_t)others[i].offset + others[i].size &&
            memcmp(head + others[i].offset, others[i].mark, others[i].size) == 0)
            return failure(error, STATUS_BAD_MODEL, "the file is not an ONNX model, but %s",
                           others[i].cause);
    if (file_size > FILE_BYTES_MAX)
        return failure(error, STATUS_BAD_MODEL,
                       "the file is %" PRIu64 " bytes, and an ONNX file is under 2 GiB: save a "
                       "larger model with its weights in a separate file",
                       file_size);
    return STATUS_OK;
}

enum status onnx_find_weights(const uint8_t *bytes, uint64_t size, onnx_visit *visit, void *context,
                              struct error *error)
{
    struct {
        struct bytes rest;
        uint8_t kind;
    } stack[DEPTH_MAX] = {{{bytes, size}, ONNX_MODEL}};
    bool has_version = false;
    bool has_graph = false;

    if (onnx_check_head(bytes, size, error))
        return error_status(error);
    for (unsigned depth = 1; depth;) {
        struct field field;

        if (!stack[depth - 1].rest.size) {
            depth--;
            continue;
        }
        if (!read_field(&stack[depth - 1].rest, &field))
            return fail_as_damaged(error);

        const uint8_t kind = field.type == WIRE_BYTES && field.number < FIELD_NUMBERS
                                 ? children[stack[depth - 1].kind][field.number]
                                 : ONNX_OTHER;
        has_version |= depth == 1 && field.number == MODEL_IR_VERSION && field.value;
        has_graph |= depth == 1 && kind == ONNX_GRAPH;
        if (kind == ONNX_TENSOR && read_tensor(field.bytes, visit, context, error))
            return error_status(error);
        if (kind == ONNX_TENSOR || kind == ONNX_OTHER)
            continue;
        if (depth == DEPTH_MAX)
            return failure(error, STATUS_BAD_MODEL,
                           "the model's graphs are nested more than %u deep", DEPTH_MAX / 3);
        stack[depth].rest = field.bytes;
        stack[depth++].kind = kind;
    }
    return has_version && has_graph ? STATUS_OK : fail_as_damaged(error);
}
