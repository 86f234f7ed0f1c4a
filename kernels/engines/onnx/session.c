#include "kernels/engines/onnx/session.h"

#include "proto/util/list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ONNX Runtime looks here for weights that it does not take from memory, and so finds none. */
#define NO_FOLDER "/dev/null"

#define TENSOR_CORES_ARCHITECTURE 70U

/* ONNX Runtime does not check for NULL, and expects an exception. One on a thread of its pool would
 * end the process, so such a thread gets its memory, and the call fails afterwards. */
static void *allocate_for_model(struct ort_allocator *allocator, size_t size)
{
    struct model_session *session = container_of(allocator, struct model_session, allocator);
    void *memory =
        arena_allocate(&session->arena, size, !pthread_equal(pthread_self(), session->caller));

    if (!memory)
        session->runtime->library.throw_bad_alloc();
    return memory;
}

static void free_for_model(struct ort_allocator *allocator, void *memory)
{
    arena_free(&container_of(allocator, struct model_session, allocator)->arena, memory);
}

static const OrtMemoryInfo *describe_memory(const struct ort_allocator *allocator)
{
    return container_of(allocator, struct model_session, allocator)->memory_info;
}

static enum status set_options(struct model_session *session, OrtSessionOptions *options,
                               struct error *error)
{
    static const char *const entries[][2] = {
        {"session.use_env_allocators", "1"},
        {"session.record_ep_graph_assignment_info", "1"},
        /* Only this format has been checked for the files that it names. */
        {"session.load_model_format", "ONNX"},
        {"session.model_external_initializers_file_folder_path", NO_FOLDER},
    };
    const struct model_runtime *runtime = session->runtime;

    /* A memory pattern would take one more large block for each shape. */
    if (ORT(DisablePerSessionThreads, options) || ORT(DisableMemPattern, options) ||
        ORT(DisableCpuMemArena, options))
        return error_status(error);
    for (size_t i = 0; i < sizeof entries / sizeof entries[0]; i++)
        if (ORT(AddSessionConfigEntry, options, entries[i][0], entries[i][1]))
            return error_status(error);
    for (uint32_t i = 1; i < session->bundle.file_count; i++) {
        const struct bundle_file *file = &session->bundle.files[i];
        char *const bytes = (char *)file->bytes; /* They are only read. */
        const size_t size = file->size;

        if (ORT(AddExternalInitializersFromFilesInMemory, options, &file->name, &bytes, &size, 1))
            return error_status(error);
    }
    return runtime->is_cuda ? runtime_add_cuda_provider(runtime, options, &session->stream,
                                                        session->prefers_nhwc, error)
                            : STATUS_OK;
}

static enum status check_creation(const struct model_runtime *runtime, OrtStatus *result,
                                  struct error *error)
{
    const bool wants_file =
        result && strstr(runtime->library.api.GetErrorMessage(result), NO_FOLDER "/");
    const enum status status = runtime_check(runtime, result, "the model does not load", error);

    if (wants_file)
        return failure(
            error, STATUS_BAD_MODEL,
            "only the weights of a model's main graph can be in a separate file: save it "
            "with those of its branches, loops and functions inside it");
    return status;
}

/* A session keeps the allocator that the environment had when the session was made. */
static enum status create_model(struct model_session *session, const OrtSessionOptions *options,
                                struct error *error)
{
    struct model_runtime *runtime = session->runtime;
    const struct bundle_file *file = &session->bundle.files[0];

    pthread_mutex_lock(&runtime->lock);

    enum status status =
        ORT(RegisterAllocator, runtime->environment, (OrtAllocator *)&session->allocator);
    if (!status) {
        OrtStatus *result = runtime->library.api.CreateSessionFromArray(
            runtime->environment, file->bytes, file->size, options, &session->model);

        status = check_creation(runtime, result, error);
        if (ORT(UnregisterAllocator, runtime->environment, session->memory_info))
            status = error_status(error);
    }
    pthread_mutex_unlock(&runtime->lock);
    return status;
}

/* The CUDA provider keeps its cuBLAS and cuDNN handles for the loading thread until a run on that
 * thread ends. Other threads would meanwhile make a second set, and the two sets would have
 * different buffers under the graphs. A run that has no inputs frees the first set for them all. */
static enum status release_handles(struct model_session *session, struct error *error)
{
    const struct model_runtime *runtime = session->runtime;
    const char *output = session->inspection.signature.outputs[0].name;
    OrtRunOptions *options = NULL;
    OrtIoBinding *binding = NULL;
    struct error expected;
    const bool has_failed = ORT(CreateRunOptions, &options) ||
                            ORT(RunOptionsSetTerminate, options) ||
                            ORT(CreateIoBinding, session->model, &binding) ||
                            ORT(BindOutputToDevice, binding, output, session->memory_info);

    if (!has_failed)
        (void)runtime_check(runtime,
                            runtime->library.api.RunWithBinding(session->model, options, binding),
                            "", &expected);
    runtime->library.api.ReleaseIoBinding(binding);
    runtime->library.api.ReleaseRunOptions(options);
    return has_failed ? error_status(error) : STATUS_OK;
}

enum status session_start(struct model_session *session, struct error *error)
{
    const struct model_runtime *runtime = session->runtime;
    OrtSessionOptions *options = NULL;

    session->arena.is_loading = true;

    const bool has_failed = ORT(CreateSessionOptions, &options) ||
                            set_options(session, options, error) ||
                            create_model(session, options, error) ||
                            inspect_model(runtime, session->model, &session->inspection, error) ||
                            (runtime->is_cuda && release_handles(session, error));
    runtime->library.api.ReleaseSessionOptions(options);
    session->arena.is_loading = false;
    /* An optimisation that ran out of memory may have been left out without a failure. */
    if (session->arena.refusal.status)
        *error = session->arena.refusal;
    if (has_failed || session->arena.refusal.status) {
        session_stop(session);
        return error_status(error);
    }
    arena_trim(&session->arena);
    return STATUS_OK;
}

void session_trim(struct model_session *session)
{
    arena_trim(&session->arena);
    shapes_drop_graphs(&session->shapes, &session->stream);
    session->shapes.largest_count = 0;
}

void session_stop(struct model_session *session)
{
    struct model_runtime *runtime = session->runtime;

    session_trim(session);
    if (runtime->is_cuda)
        pthread_mutex_lock(&runtime->lock);
    runtime->library.api.ReleaseSession(session->model);
    if (runtime->is_cuda)
        pthread_mutex_unlock(&runtime->lock);
    arena_clear(&session->arena);
    session->model = NULL;
    session->failed_rows = 0;
}

enum status session_enter(struct model_session *session, const struct model_memory *memory,
                          struct error *error)
{
    const struct model_runtime *runtime = session->runtime;

    session->caller = pthread_self();
    session->arena.allowed_bytes =
        memory->allowed_bytes - min_u64(memory->allowed_bytes, session->uncounted_bytes);
    session->arena.refusal.status = STATUS_OK;
    session->arena.is_at_limit = false;
    if (ORT(RunOptionsUnsetTerminate, session->run_options))
        return error_status(error);
    atomic_store(&session->is_interrupted, false);
    return session->stream.calls->enter(&session->stream, error);
}

enum status session_leave(struct model_session *session, enum status status,
                          struct model_memory *memory, struct error *error)
{
    struct error lost;

    if (status && session->stream.calls->wait(&session->stream, 0, &lost))
        status = failure(error, STATUS_DEVICE, "%s", lost.message);
    else if (status == STATUS_NO_MEMORY)
        session_trim(session);
    memory->is_at_limit = session->arena.is_at_limit;
    memory->held_bytes = session->arena.held_bytes + session->uncounted_bytes;
    return status;
}

void session_interrupt(struct model_session *session)
{
    const struct ort_api *api = &session->runtime->library.api;

    atomic_store(&session->is_interrupted, true);
    /* It only sets a flag, and cannot fail. */
    api->ReleaseStatus(api->RunOptionsSetTerminate(session->run_options));
}

void session_unload(struct model_session *session)
{
    const struct ort_api *api = &session->runtime->library.api;
    struct error unused;

    /* This fails only in a lost context, and the host's memory must be freed even then. */
    (void)session->stream.calls->enter(&session->stream, &unused);
    session_stop(session);
    session->stream.calls->close(&session->stream);
    api->ReleaseRunOptions(session->run_options);
    api->ReleaseMemoryInfo(session->memory_info);
    bundle_clear(&session->bundle);
    free(session);
}

/* On tensor cores, convolutions are quicker with their channels last. But in that layout ONNX
 * Runtime also does arithmetic on shapes on the GPU, and waits for the answers, so no graph works.
 */
static enum status start_in_best_layout(struct model_session *session, struct error *error)
{
    /* This is a node's op_type in protobuf. A wrong guess costs only speed. */
    static const char convolution[] = "\x22\x04"
                                      "Conv";
    const struct bundle_file *file = &session->bundle.files[0];

    session->prefers_nhwc =
        session->runtime->backend->info.architecture >= TENSOR_CORES_ARCHITECTURE &&
        memmem(file->bytes, file->size, convolution, strlen(convolution));

    const enum status status = session_start(session, error);
    if (!session->prefers_nhwc ||
        (status ? status != STATUS_BAD_MODEL : !session->inspection.reads_shapes))
        return status;
    session_stop(session);
    session->prefers_nhwc = false;
    return session_start(session, error);
}

/* On the CPU, ONNX Runtime keeps a weight as it was read, outside any allocator of ours, unless it
 * packs the weight. So the session is charged at least the size of its files. */
static enum status load(struct model_session *session, const uint8_t *bundle, uint64_t size,
                        const struct model_memory *memory, struct error *error)
{
    const struct model_runtime *runtime = session->runtime;

    if (bundle_read(&session->bundle, bundle, size, error))
        return error_status(error);
    session->arena.is_at_limit = !runtime->is_cuda && size > memory->allowed_bytes;
    if (session->arena.is_at_limit)
        return failure(error, STATUS_NO_MEMORY,
                       "the model needs at least %" PRIu64 " bytes of device memory, and there is "
                       "room for %" PRIu64,
                       size, memory->allowed_bytes);
    /* The engine waits for the stream itself, and does not spin as ONNX Runtime would. */
    if (ORT(CreateRunOptions, &session->run_options) ||
        ORT(AddRunConfigEntry, session->run_options, "disable_synchronize_execution_providers",
            "1") ||
        session_enter(session, memory, error) ||
        ORT(CreateMemoryInfo, runtime->is_cuda ? "Cuda" : "Cpu", ORT_PLAIN_ALLOCATOR,
            session->stream.device, ORT_DEFAULT_MEMORY, &session->memory_info))
        return error_status(error);

    const enum status status = start_in_best_layout(session, error);
    if (!status && !runtime->is_cuda)
        session->uncounted_bytes = size - min_u64(size, session->arena.held_bytes);
    return status;
}

enum status session_load(struct model_runtime *runtime, const uint8_t *bundle, uint64_t size,
                         struct model_memory *memory, struct model_signature *signature,
                         struct model_placement *placement, struct model_session **session,
                         struct error *error)
{
    struct model_session *made = calloc(1, sizeof *made);

    memory->held_bytes = 0;
    if (!made)
        return failure_memory(error);
    made->runtime = runtime;
    made->stream = (struct stream){.calls = runtime->stream_calls, .backend = runtime->backend};
    made->allocator = (struct ort_allocator){ORT_ALLOCATOR_VERSION, allocate_for_model,
                                             free_for_model, describe_memory};
    arena_init(&made->arena, &made->stream);

    enum status status = load(made, bundle, size, memory, error);
    status = session_leave(made, status, memory, error);
    if (status) {
        session_unload(made);
        return status;
    }
    *signature = made->inspection.signature;
    *placement = made->inspection.placement;
    *session = made;
    return STATUS_OK;
}
