/* The step `model`. An engine runs it: see kernels/engines/model_engine.h. */
#ifndef KERNELS_STEPS_MODEL_MODEL_H
#define KERNELS_STEPS_MODEL_MODEL_H

enum model_option {
    MODEL_NAME,
    MODEL_OUTPUT
};

#endif
