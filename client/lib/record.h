/* Reads records by their steps' tables of fields. */
#ifndef CLIENT_LIB_RECORD_H
#define CLIENT_LIB_RECORD_H

#include "kernels/steps/spec.h"

/* Letter case does not matter, as in a pipeline's text. Returns NULL for an unknown name. */
const struct step_spec *find_step_spec(const char *name);

#endif
