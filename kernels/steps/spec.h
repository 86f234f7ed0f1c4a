/* A step's specification: its name, its options, and the fields of its record. The parser, the
 * help and every client's output come from these tables.
 *
 * Each is in a file NAME_spec.c beside its step. Those files hold only data, because libcubatch is
 * built with them too, so that it can list the steps without a daemon.
 */
#ifndef KERNELS_STEPS_SPEC_H
#define KERNELS_STEPS_SPEC_H

#include "kernels/steps/table.h"
#include "proto/format.h"
#include "proto/record.h"

#define STEP_OPTIONS_MAX 8U

enum option_type {
    OPTION_CHOICE,  /* one of `choices`, or if `most` is set, also a whole number in the range */
    OPTION_INTEGER, /* from `least` to `most` */
    OPTION_NUMBER,  /* from `least` to `most`, or any finite number if both are 0 */
    OPTION_FLOAT32, /* any number that is finite as a float */
    OPTION_COLOURS, /* one such number, or three as R/G/B */
    OPTION_SIZE,    /* WxH */
    OPTION_SIZE_OR_SIDE, /* WxH, or one side N */
    OPTION_RECTANGLE,    /* WxH+X+Y, or WxH for a centred one */
    OPTION_NAME,         /* text of at most `most` bytes */
    OPTION_POINTS,       /* X/Y/X/Y, for `least` to `most` points */
    OPTION_INTERVAL,     /* MIN/MAX or one number, from `least` to `most` */
    OPTION_MATRIX,       /* six finite numbers, as A/B/C/D/E/F */
    OPTION_TYPES
};

enum option_flag {
    OPTION_REQUIRED = 1,
    OPTION_KEYED = 2,   /* It is written as name=value. Other options go by their position. */
    OPTION_PER_JOB = 4, /* A job may supply it, if the pipeline has {parameter} in its place. */
    OPTION_ODD = 8,
    OPTION_NONZERO = 16,
    OPTION_TURNS = 32, /* It is no size, but it can exchange the sides of the step's output. */
};

struct option_spec {
    const char *name;        /* NULL ends the table. */
    const char *placeholder; /* for the usage line; if it is NULL, the choices are shown */
    enum option_type type;
    unsigned flags;
    const char *default_text; /* If it is NULL, an option that is not given is all zeros. */
    double least;
    double most;
    const char *const *choices; /* ending with NULL */
};

/* Options that go by position come before keyed ones. */
struct step_spec {
    const char *name;
    const char *summary;
    struct option_spec options[STEP_OPTIONS_MAX + 1];
    const struct record_field *fields; /* NULL unless the step makes a record */
    enum format record_format;         /* FORMAT_RECORD, except for the first four kinds */
};

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FIELDS(...) ((const struct record_field[]){__VA_ARGS__, {.name = NULL}})

#define X(name) extern const struct step_spec name##_spec;
STEP_TABLE(X)
#undef X

static inline unsigned spec_option_count(const struct step_spec *spec)
{
    unsigned count = 0;

    while (spec->options[count].name)
        count++;
    return count;
}

#endif
