/* The engines, in the order that a file is offered to them. The last one takes every file. */
#ifndef KERNELS_ENGINES_TABLE_H
#define KERNELS_ENGINES_TABLE_H

#include "kernels/engines/engine.h"

#define ENGINE_COUNT 2U

extern const struct engine_kind *const engine_kinds[ENGINE_COUNT];

#endif
