/* The step table, for people. */
#ifndef PROTO_STEPS_H
#define PROTO_STEPS_H

#include "proto/step_table.h"
#include "proto/util/json.h"

extern const struct step_text {
    const char *name;
    const char *usage;
    const char *summary;
} step_texts[NAMED_STEP_COUNT];

/* The result of `steps`, or NULL if memory runs out. */
cJSON *steps_json(void);

#endif
