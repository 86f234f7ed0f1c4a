/* ONNX Runtime's environment, which all sessions share, and the meaning of its failures. */
#ifndef KERNELS_ENGINES_ONNX_RUNTIME_H
#define KERNELS_ENGINES_ONNX_RUNTIME_H

#include "kernels/engines/model_engine.h"
#include "kernels/engines/onnx/library.h"
#include "kernels/engines/onnx/stream.h"

#include <pthread.h>

struct model_runtime {
    struct backend *backend;
    bool is_cuda;
    const struct stream_calls *stream_calls;
    struct onnx_library library;
    OrtEnv *environment;
    struct ort_allocator *host_allocator; /* for names and lists that ONNX Runtime returns */
    /* It is held while a session is made, because the environment lends one allocator at a time. On
     * CUDA it is also held to destroy a session and to capture a graph: ONNX Runtime waits for the
     * whole device at a session's start and end, and CUDA forbids that during a capture. */
    pthread_mutex_t lock;
};

enum status runtime_open(struct backend *backend, const char *library,
                         struct model_runtime **runtime, struct error *error);
void runtime_close(struct model_runtime *runtime);

/* Takes the result of a call to ONNX Runtime. A failure becomes STATUS_NO_MEMORY or
 * STATUS_BAD_MODEL, and its message starts with `what`. */
enum status runtime_check(const struct model_runtime *runtime, OrtStatus *result, const char *what,
                          struct error *error);

/* Makes a call that is not expected to fail. It needs `runtime` and `error` in scope. */
#define ORT(name, ...) runtime_check(runtime, runtime->library.api.name(__VA_ARGS__), #name, error)

enum status runtime_add_cuda_provider(const struct model_runtime *runtime,
                                      OrtSessionOptions *options, const struct stream *stream,
                                      bool prefers_nhwc, struct error *error);

#endif
