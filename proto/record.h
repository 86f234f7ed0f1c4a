/* A record is a small result with named fields, such as `stats` gives. A table of fields describes
 * each kind, so that nothing but the step itself needs to know what its record holds.
 *
 * The fields lie one after another, in 8-byte words. If any is a FIELD_NUMBER, one more word
 * follows them, whose byte i gives the number_type of field i. Only the first 8 fields can be of
 * that kind.
 *
 * A FIELD_ROWS is a list of variable length. It is one word that counts its rows, and then room for
 * `length` rows. Each row is laid out as a record of its own, whose table is `columns`.
 */
#ifndef PROTO_RECORD_H
#define PROTO_RECORD_H

#include "proto/util/json.h"

enum field_type {
    FIELD_U64,
    FIELD_F64,
    FIELD_NUMBER, /* Each record says what type it has. */
    FIELD_ROWS,
    FIELD_TYPES
};

/* These numbers are part of the protocol. */
enum number_type {
    NUMBER_NULL = 0,
    NUMBER_U64 = 1,
    NUMBER_I64 = 2,
    NUMBER_F64 = 3,
};

struct record_field {
    const char *name; /* NULL ends the table. */
    enum field_type type;
    uint32_t length;    /* of a field that is an array, or the most rows; and otherwise 0 */
    bool null_if_empty; /* The field has no value if the record's first field is 0. */
    const struct record_field *columns; /* of a FIELD_ROWS; none of them is a FIELD_ROWS */
};

/* One word of a record. */
struct number {
    enum number_type type;
    union {
        uint64_t u64;
        int64_t i64;
        double f64;
    };
};

uint64_t record_bytes(const struct record_field *fields);

/* Reads word `index` of a field, which for a FIELD_ROWS must be 0 and gives the count. The record
 * need not be aligned. */
struct number record_get(const struct record_field *fields, const void *record, unsigned field,
                         uint32_t index);

/* How many rows a FIELD_ROWS has. Whatever the record holds, this is at most the field's length. */
uint32_t record_row_count(const struct record_field *fields, const void *record, unsigned field);

/* One of those rows, to be read with the field's columns. */
const void *record_row(const struct record_field *fields, const void *record, unsigned field,
                       uint32_t row);

/* These return NULL if memory runs out. In the first, a number that is not finite is null. The
 * second describes the table, as the `steps` and `open` commands do. */
cJSON *record_json(const struct record_field *fields, const void *record);
cJSON *record_fields_json(const struct record_field *fields);

/* The names that such a description has for the field types. */
extern const char *const field_type_names[FIELD_TYPES];

#endif
