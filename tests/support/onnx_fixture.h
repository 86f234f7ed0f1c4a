/* One backend, with ONNX Runtime opened on it, for a whole test program. */
#ifndef TESTS_SUPPORT_ONNX_FIXTURE_H
#define TESTS_SUPPORT_ONNX_FIXTURE_H

#include "kernels/diagnosis/open_backend.h"
#include "kernels/engines/model_engine.h"
#include "tests/support/check.h"

extern struct backend *backend;
extern struct model_runtime *runtime;

/* The program's argument is the backend. Returns 0, or else the code to exit with. */
int onnx_fixture_begin(int argc, char **argv);
/* Returns the code to exit with. */
int onnx_fixture_end(int failures);

static inline bool is_cpu(void)
{
    return backend->info.backend == BACKEND_CPU;
}

#endif
