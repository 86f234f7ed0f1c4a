#include "kernels/engines/onnx/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A library's failure with less free memory than this counts as running out of it. */
#define SCARCE_BYTES (256 * MIB)

static bool has_any(const char *text, const char *const *parts)
{
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts;
}

/* cuDNN and cuBLAS do not always name the cause when they cannot load a kernel or make a handle. */
static bool means_no_memory(const struct model_runtime *runtime, const char *text)
{
    static const char *const sure[] = {"out of memory",
                                       "bad_alloc",
                                       "ALLOC_FAILED",
                                       "ALLOCATION_FAILED",
                                       "Failed to allocate memory",
                                       "cudaErrorMemoryAllocation",
                                       NULL};
    static const char *const likely[] = {"CUBLAS", "CUDNN",        "CURAND",
                                         "CUFFT",  "CUDA failure", NULL};
    uint64_t free_bytes = 0;
    struct error unused;

    return has_any(text, sure) ||
           (runtime->is_cuda && has_any(text, likely) &&
            !runtime->backend->calls->free_memory(runtime->backend, &free_bytes, &unused) &&
            free_bytes < SCARCE_BYTES);
}

static const char *after_last(const char *text, const char *part)
{
    for (const char *found = strstr(text, part); found; found = strstr(text, part))
        text = found + strlen(part);
    return text;
}

/* ONNX Runtime puts a source file and a C++ signature before the cause, and no message has room for
 * those. The cause starts like "CUBLAS failure", or follows a failed condition or the signature. */
static const char *find_cause(const char *text)
{
    const char *cause = after_last(after_last(text, "Status Message: "), " was false. ");
    const char *word = strstr(cause, " failure ");
    const char *source = strstr(cause, "/onnxruntime/core/");
    const char *open = source ? strchr(source, '(') : NULL;
    const char *close = open ? strstr(open, ") ") : NULL;

    while (word && word > cause && word[-1] != ' ')
        word--;
    if (word && strncmp(word, "CU", 2) == 0)
        return word;
    return close && close[2] ? close + 2 : *cause ? cause : text;
}

enum status runtime_check(const struct model_runtime *runtime, OrtStatus *result, const char *what,
                          struct error *error)
{
    if (!result)
        return STATUS_OK;

    const char *text = runtime->library.api.GetErrorMessage(result);
    const char *node = after_last(text, "returned while running ");
    const char *node_end = node == text ? NULL : strstr(node, " Status Message: ");
    const enum status status = means_no_memory(runtime, text) ? STATUS_NO_MEMORY : STATUS_BAD_MODEL;
    const char *cause = find_cause(text);
    int length = (int)min_u64(strlen(cause), MESSAGE_BYTES);

    while (length && cause[length - 1] == '\n')
        length--;
    if (node_end)
        error_format(error, status, 0, "%s at the %.*s: %.*s", what,
                     (int)min_u64((uint64_t)(node_end - node), 96), node, length, cause);
    else
        error_format(error, status, 0, "%s: %.*s", what, length, cause);
    runtime->library.api.ReleaseStatus(result);
    /* Otherwise the next node on this thread would fail with the same error. */
    if (runtime->library.take_last_error)
        (void)runtime->library.take_last_error();
    return status;
}

enum status runtime_add_cuda_provider(const struct model_runtime *runtime,
                                      OrtSessionOptions *options, const struct stream *stream,
                                      bool prefers_nhwc, struct error *error)
{
    /* The default search would try every algorithm again whenever the batch's size changes. */
    static const char *const keys[] = {"device_id", "cudnn_conv_algo_search", "prefer_nhwc"};
    char device[16];
    const char *const values[] = {device, "HEURISTIC", prefers_nhwc ? "1" : "0"};
    OrtCUDAProviderOptionsV2 *provider = NULL;

    (void)snprintf(device, sizeof device, "%d", stream->device);
    /* The stream comes last, because the other update resets it. */
    const bool has_failed =
        ORT(CreateCUDAProviderOptions, &provider) ||
        ORT(UpdateCUDAProviderOptions, provider, keys, values, sizeof keys / sizeof keys[0]) ||
        ORT(UpdateCUDAProviderOptionsWithValue, provider, "user_compute_stream", stream->handle) ||
        ORT(SessionOptionsAppendExecutionProvider_CUDA_V2, options, provider);
    if (provider)
        runtime->library.api.ReleaseCUDAProviderOptions(provider);
    return has_failed ? error_status(error) : STATUS_OK;
}

/* Adding the provider to a session's options loads it. */
static enum status load_cuda_provider(struct model_runtime *runtime, struct error *error)
{
    struct stream stream = {.calls = runtime->stream_calls, .backend = runtime->backend};
    OrtSessionOptions *options = NULL;
    const bool has_failed = stream.calls->enter(&stream, error) ||
                            ORT(CreateSessionOptions, &options) ||
                            runtime_add_cuda_provider(runtime, options, &stream, false, error);

    runtime->library.api.ReleaseSessionOptions(options);
    stream.calls->close(&stream);
    if (has_failed && error->status == STATUS_BAD_MODEL)
        return failure(error, STATUS_UNSUPPORTED,
                       "ONNX Runtime's CUDA provider does not load: " ONNX_INSTALL_GPU " (%s)",
                       after_last(after_last(error->message, "_V2: "), "with error: "));
    return has_failed ? error_status(error) : STATUS_OK;
}

/* Every failure also comes back from its call, and the rest would show clients' text. */
static void ignore_message(void *unused, unsigned level, const char *category, const char *name,
                           const char *source, const char *message)
{
    (void)unused, (void)level, (void)category, (void)name, (void)source, (void)message;
}

static enum status create_environment(struct model_runtime *runtime, struct error *error)
{
    OrtThreadingOptions *threads = NULL;
    OrtAllocator *allocator = NULL;
    const bool has_failed = ORT(CreateThreadingOptions, &threads) ||
                            ORT(SetGlobalIntraOpNumThreads, threads, (int)backend_count_cores()) ||
                            ORT(SetGlobalInterOpNumThreads, threads, 1) ||
                            ORT(SetGlobalSpinControl, threads, 0) ||
                            ORT(CreateEnvWithCustomLoggerAndGlobalThreadPools, ignore_message, NULL,
                                ORT_LOG_FATAL, "cubatch", threads, &runtime->environment) ||
                            ORT(DisableTelemetryEvents, runtime->environment) ||
                            ORT(GetAllocatorWithDefaultOptions, &allocator);

    runtime->library.api.ReleaseThreadingOptions(threads);
    runtime->host_allocator = (struct ort_allocator *)allocator;
    if (has_failed && error->status == STATUS_BAD_MODEL)
        return failure(error, STATUS_SYSTEM, "ONNX Runtime does not start: %s", error->message);
    return has_failed ? error_status(error) : STATUS_OK;
}

void runtime_close(struct model_runtime *runtime)
{
    if (runtime->environment)
        runtime->library.api.ReleaseEnv(runtime->environment);
    free(runtime);
}

enum status runtime_open(struct backend *backend, const char *library,
                         struct model_runtime **runtime, struct error *error)
{
    struct model_runtime *made = malloc(sizeof *made);

    if (!made)
        return failure_memory(error);
    *made = (struct model_runtime){
        .backend = backend,
        .is_cuda = backend->info.backend == BACKEND_CUDA,
        .stream_calls = &cpu_stream_calls,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
#ifdef CUBATCH_HAVE_CUDA
    if (made->is_cuda)
        made->stream_calls = &cuda_stream_calls;
#endif
    if (onnx_library_load(&made->library, library, error) ||
        (made->is_cuda &&
         onnx_library_add_cuda(&made->library, backend->info.driver_version, error)) ||
        create_environment(made, error) || (made->is_cuda && load_cuda_provider(made, error))) {
        runtime_close(made);
        return error_status(error);
    }
    *runtime = made;
    return STATUS_OK;
}
