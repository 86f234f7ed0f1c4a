#include "proto/record.h"

#include "proto/bounds.h"

#include <string.h>

#define WORD_BYTES sizeof(uint64_t)

const char *const field_type_names[FIELD_TYPES] = {
    [FIELD_U64] = "u64", [FIELD_F64] = "f64", [FIELD_NUMBER] = "number", [FIELD_ROWS] = "rows"};

static uint64_t bytes_of_types(const struct record_field *fields)
{
    for (const struct record_field *field = fields; field->name; field++)
        if (field->type == FIELD_NUMBER)
            return WORD_BYTES;
    return 0;
}

static uint64_t bytes_of_words(const struct record_field *field)
{
    return max_u64(field->length, 1) * WORD_BYTES;
}

static uint64_t bytes_of_row(const struct record_field *field)
{
    uint64_t bytes = bytes_of_types(field->columns);

    for (const struct record_field *column = field->columns; column->name; column++)
        bytes += bytes_of_words(column);
    return bytes;
}

/* An index past the last field gives the offset of the word of types. */
static uint64_t offset_of(const struct record_field *fields, unsigned field)
{
    uint64_t bytes = 0;

    for (unsigned i = 0; i < field && fields[i].name; i++)
        bytes += fields[i].type == FIELD_ROWS
                     ? WORD_BYTES + fields[i].length * bytes_of_row(&fields[i])
                     : bytes_of_words(&fields[i]);
    return bytes;
}

uint64_t record_bytes(const struct record_field *fields)
{
    return offset_of(fields, UINT32_MAX) + bytes_of_types(fields);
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

uint32_t record_row_count(const struct record_field *fields, const void *record, unsigned field)
{
    uint64_t count = 0;

    memcpy(&count, (const uint8_t *)record + offset_of(fields, field), WORD_BYTES);
    return (uint32_t)min_u64(count, fields[field].length);
}

const void *record_row(const struct record_field *fields, const void *record, unsigned field,
                       uint32_t row)
{
    return (const uint8_t *)record + offset_of(fields, field) + WORD_BYTES +
           row * bytes_of_row(&fields[field]);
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

/* Adds a field that is one number, or an array of them. */
static bool add_numbers(cJSON *object, const struct record_field *fields, const void *record,
                        unsigned field)
{
    if (fields[field].length == 0)
        return add_number(object, fields[field].name, record_get(fields, record, field, 0));

    cJSON *array = cJSON_AddArrayToObject(object, fields[field].name);
    bool complete = true;

    for (uint32_t i = 0; i < fields[field].length && complete; i++)
        complete = add_number(array, NULL, record_get(fields, record, field, i));
    return complete;
}

static cJSON *row_json(const struct record_field *columns, const void *row)
{
    cJSON *object = cJSON_CreateObject();
    bool complete = true;

    for (unsigned column = 0; columns[column].name && complete; column++)
        complete = add_numbers(object, columns, row, column);
    return json_keep_if(object, complete);
}

static bool add_rows(cJSON *object, const struct record_field *fields, const void *record,
                     unsigned field)
{
    const uint32_t count = record_row_count(fields, record, field);
    cJSON *array = cJSON_AddArrayToObject(object, fields[field].name);
    bool complete = array;

    for (uint32_t i = 0; i < count && complete; i++)
        complete = json_add(array, NULL,
                            row_json(fields[field].columns, record_row(fields, record, field, i)));
    return complete;
}

cJSON *record_json(const struct record_field *fields, const void *record)
{
    cJSON *object = cJSON_CreateObject();
    bool complete = true;

    for (unsigned field = 0; fields[field].name && complete; field++)
        complete = fields[field].type == FIELD_ROWS ? add_rows(object, fields, record, field)
                                                    : add_numbers(object, fields, record, field);
    return json_keep_if(object, complete);
}

static cJSON *field_json(const struct record_field *fields, unsigned index)
{
    const struct record_field *field = &fields[index];
    const char *length_key = field->type == FIELD_ROWS ? "max_rows" : "length";
    cJSON *object = cJSON_CreateObject();

    return json_keep_if(
        object, json_add_string(object, "name", field->name) &&
                    json_add_string(object, "type", field_type_names[field->type]) &&
                    json_add_u64(object, "offset", offset_of(fields, index)) &&
                    (!field->length || json_add_u64(object, length_key, field->length)) &&
                    (!field->null_if_empty || json_add_bool(object, "null_if_empty", true)) &&
                    (field->type != FIELD_NUMBER ||
                     json_add_u64(object, "type_offset", offset_of(fields, UINT32_MAX) + index)));
}

static cJSON *rows_field_json(const struct record_field *fields, unsigned index)
{
    const struct record_field *field = &fields[index];
    cJSON *object = field_json(fields, index);
    bool complete = json_add_u64(object, "row_size", bytes_of_row(field));
    cJSON *columns = cJSON_AddArrayToObject(object, "columns");

    for (unsigned i = 0; field->columns[i].name && complete; i++)
        complete = json_add(columns, NULL, field_json(field->columns, i));
    return json_keep_if(object, complete);
}

cJSON *record_fields_json(const struct record_field *fields)
{
    cJSON *array = cJSON_CreateArray();
    bool complete = true;

    for (unsigned i = 0; fields[i].name && complete; i++)
        complete = json_add(array, NULL,
                            fields[i].type == FIELD_ROWS ? rows_field_json(fields, i)
                                                         : field_json(fields, i));
    return json_keep_if(array, complete);
}
