#include "tests/support/onnx_fixture.h"

#include "tests/support/daemon.h"

struct backend *backend;
struct model_runtime *runtime;

int onnx_fixture_begin(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "cpu";
    struct error error;

    if (backend_is_missing(name))
        return EXIT_SKIPPED;
    if (backend_open(strcmp(name, "cuda") == 0 ? BACKEND_CUDA : BACKEND_CPU, 0, "", &backend,
                     &error) ||
        onnx_engine.open(backend, required(getenv("CUBATCH_ONNXRUNTIME")), &runtime, &error)) {
        const bool is_for_cpu = strstr(error.message, "has no CUDA provider");

        print_message("%s%s\n", is_for_cpu ? "skipped: " : "", error.message);
        return is_for_cpu ? EXIT_SKIPPED : EXIT_FAILURE;
    }
    return 0;
}

int onnx_fixture_end(int failures)
{
    onnx_engine.close(runtime);
    backend->calls->close(backend);
    return failures != 0;
}
