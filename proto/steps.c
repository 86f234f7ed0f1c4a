#include "proto/steps.h"

const struct step_text step_texts[NAMED_STEP_COUNT] = {
#define X(name, usage, summary) {#name, usage, summary},
    ALL_STEPS(X)
#undef X
};

cJSON *steps_json(void)
{
    cJSON *result = cJSON_CreateObject();
    cJSON *steps = cJSON_AddArrayToObject(result, "steps");
    bool complete = true;

    for (int id = 0; id < NAMED_STEP_COUNT && complete; id++) {
        cJSON *step = cJSON_CreateObject();

        complete = json_add(
            steps, NULL,
            json_keep_if(step, json_add_string(step, "name", step_texts[id].name) &&
                                   json_add_string(step, "usage", step_texts[id].usage) &&
                                   json_add_string(step, "summary", step_texts[id].summary)));
    }
    return json_keep_if(result, complete);
}
