#include "kernels/steps/model/model.h"

#include "kernels/steps/spec.h"

const struct step_spec model_spec = {
    .name = "model",
    .summary = "an output of an ONNX model, for this item",
    .options =
        {
            [MODEL_NAME] = {"name", "NAME", OPTION_NAME, OPTION_REQUIRED, .most = MODEL_NAME_MAX},
            [MODEL_OUTPUT] = {"output", "NAME", OPTION_NAME, OPTION_KEYED,
                              .most = MODEL_PORT_NAME_MAX},
        },
};
