#include "proto/record.h"

#include "proto/bounds.h"

#include <string.h>

#define WORD_BYTES sizeof(uint64_t)

const char *const field_type_names[FIELD_TYPES] = {
    [FIELD_U64] = "u64", [FIELD_F64] = "f64", [FIELD_NUMBER] = "number"};

/* An index past the last field gives the offset of the word of types. */
static uint64_t offset_of(const struct record_field *fields, unsigned field)
{
    uint64_t words = 0;

    for (unsigned i = 0; i < field && fields[i].name; i++)
        words += max_u64(fields[i].length, 1);
    return words * WORD_BYTES;
}

uint64_t record_bytes(const struct record_field *fields)
{
    bool has_types = false;

    for (const struct record_field *field = fields; field->name; field++)
        has_types |= field->type == FIELD_NUMBER;
    return offset_of(fields, UINT32_MAX) + (has_types ? WORD_BYTES : 0);
}

struct number record_get(const struct record_field *fields, const void *record, unsigned field,
                         uint32_t index)
{
    const uint8_t *bytes = record;
    struct number number = {.type = fields[field].type == FIELD_F64 ? NUMBER_F64 : NUMBER_U64};
    uint64_t first = 0;

    memcpy(&first, bytes, WORD_BYTES);
    memcpy(&number.u64, bytes + offset_of(fields, field) + index * WORD_BYTES, WORD_BYTES);
    if (fields[field].type == FIELD_NUMBER)
        number.type = (enum number_type)bytes[offset_of(fields, UINT32_MAX) + field % WORD_BYTES];
    if (fields[field].null_if_empty && first == 0)
        number.type = NUMBER_NULL;
    return number;
}

static bool add_number(cJSON *parent, const char *key, struct number number)
{
    switch (number.type) {
    case NUMBER_U64:
        return json_add_u64(parent, key, number.u64);
    case NUMBER_I64:
        return json_add_i64(parent, key, number.i64);
    case NUMBER_F64:
        return json_add_double(parent, key, number.f64);
    default:
        return json_add(parent, key, cJSON_CreateNull());
    }
}

cJSON *record_json(const struct record_field *fields, const void *record)
{
    cJSON *object = cJSON_CreateObject();
    bool complete = true;

    for (unsigned field = 0; fields[field].name && complete; field++) {
        const char *name = fields[field].name;
        const uint32_t length = fields[field].length;
        cJSON *array = length ? cJSON_AddArrayToObject(object, name) : NULL;

        if (length == 0)
            complete = add_number(object, name, record_get(fields, record, field, 0));
        for (uint32_t i = 0; i < length && complete; i++)
            complete = add_number(array, NULL, record_get(fields, record, field, i));
    }
    return json_keep_if(object, complete);
}

static cJSON *field_json(const struct record_field *fields, unsigned index)
{
    const struct record_field *field = &fields[index];
    cJSON *object = cJSON_CreateObject();

    return json_keep_if(
        object, json_add_string(object, "name", field->name) &&
                    json_add_string(object, "type", field_type_names[field->type]) &&
                    json_add_u64(object, "offset", offset_of(fields, index)) &&
                    (!field->length || json_add_u64(object, "length", field->length)) &&
                    (!field->null_if_empty || json_add_bool(object, "null_if_empty", true)) &&
                    (field->type != FIELD_NUMBER ||
                     json_add_u64(object, "type_offset", offset_of(fields, UINT32_MAX) + index)));
}

cJSON *record_fields_json(const struct record_field *fields)
{
    cJSON *array = cJSON_CreateArray();
    bool complete = true;

    for (unsigned i = 0; fields[i].name && complete; i++)
        complete = json_add(array, NULL, field_json(fields, i));
    return json_keep_if(array, complete);
}
