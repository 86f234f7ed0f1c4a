#include "kernels/engines/table.h"

const struct engine_kind *const engine_kinds[ENGINE_COUNT] = {&nvjpeg_engine, &image_engine};
