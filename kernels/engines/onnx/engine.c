/* Runs batches and trials. It chooses each pass's size, and on CUDA whether a graph runs it. */
#include "kernels/engines/onnx/pass.h"

#include "proto/util/clock.h"

#include <inttypes.h>
#include <string.h>

/* After this many failed captures or spoilt graphs in a row, a session does without graphs. So
 * does one shape after this many failed captures. */
#define GRAPH_SETBACKS_MAX 4U
/* If items can have many shapes, one must come this often before it gets a graph. */
#define FREE_SHAPE_USES 3U

/* Returns 0 if the batch axis is free. */
static uint64_t find_fixed_rows(const struct model_signature *signature)
{
    for (unsigned i = 0; i < signature->input_count; i++)
        if (signature->inputs[i].rank != RANK_UNKNOWN && signature->inputs[i].dimensions[0] > 0)
            return (uint64_t)signature->inputs[i].dimensions[0];
    return 0;
}

static bool has_one_item_shape(const struct model_signature *signature, bool has_batch_axis)
{
    for (unsigned i = 0; i < signature->input_count; i++)
        for (unsigned d = has_batch_axis; d < signature->inputs[i].rank; d++)
            if (signature->inputs[i].rank == RANK_UNKNOWN || signature->inputs[i].dimensions[d] < 0)
                return false;
    return true;
}

/* The shape has no padding yet, unless the model's batch axis is fixed. */
static enum status make_shape(const struct model_signature *signature,
                              const struct trial_inputs *inputs, uint32_t count,
                              struct pass_shape *shape, struct error *error)
{
    const uint64_t fixed = inputs->has_batch_axis ? find_fixed_rows(signature) : 1;
    char text[PORT_TEXT_BYTES];

    *shape = (struct pass_shape){{.has_batch_axis = inputs->has_batch_axis}, fixed ? fixed : count};
    if (count > shape->row_count)
        return failure(error, STATUS_BAD_SHAPE,
                       "the model takes batches of %" PRIu64 ", and this one has %u items", fixed,
                       count);
    for (unsigned i = 0; i < signature->input_count; i++) {
        const struct model_port *port = &signature->inputs[i];
        const uint32_t type = inputs->inputs[i].type;

        if (type == TYPE_COUNT ||
            (type != port->type && !(type == TYPE_F32 && port->type == TYPE_F16)))
            return failure(error, STATUS_BAD_SHAPE, "the model's input \"%.40s\" must be %s",
                           port->name, model_port_text(signature, port, text));
        shape->item.inputs[i] = inputs->inputs[i];
        shape->item.inputs[i].type = port->type;
    }
    return STATUS_OK;
}

static bool repeats_last_item(const struct model_session *session, const struct pass_shape *shape)
{
    return memcmp(&session->last_item, &shape->item, sizeof shape->item) == 0;
}

/* A convolution on CUDA records its input's shape before it makes its plan for that shape. If it
 * fails in between, it would later run that shape with the old plan. A smaller batch of the same
 * items makes each convolution plan again, and anything else needs a new start. */
static enum status prepare_model(struct model_session *session, const struct pass_shape *shape,
                                 struct error *error)
{
    if (session->failed_rows &&
        (shape->row_count >= session->failed_rows || !repeats_last_item(session, shape) ||
         !session->inspection.suits_graphs))
        session_stop(session);
    return session->model ? STATUS_OK : session_start(session, error);
}

static enum status explain_failure(struct model_session *session, const struct pass_shape *shape,
                                   struct error *error)
{
    if (session->runtime->is_cuda && strstr(error->message, "Conv"))
        session->failed_rows = repeats_last_item(session, shape) ? shape->row_count : 1;
    if (session->arena.refusal.status)
        *error = session->arena.refusal;
    else if (error->status == STATUS_BAD_MODEL && atomic_load(&session->is_interrupted))
        return failure(error, STATUS_CANCELLED, "the model's run was interrupted");
    return error_status(error);
}

static enum status start_pass(struct model_session *session, const struct pass_shape *shape,
                              const struct model_batch *batch, struct pass *pass,
                              struct error *error)
{
    /* ONNX Runtime may copy an input to the host outside the stream, so the inputs must be ready.
     */
    if (pass_allocate_inputs(session, shape, pass, error) ||
        pass_gather(session, shape, &pass->tensors, batch, error) ||
        session->stream.calls->wait(&session->stream, 0, error))
        return error_status(error);
    if (pass_start(session, shape, pass, error) || session->arena.refusal.status)
        return explain_failure(session, shape, error);
    session->last_item = shape->item;
    session->failed_rows = 0;
    session->has_settled_layout = true;
    return STATUS_OK;
}

/* Runs a pass without a graph. A trial has no batch, and takes the outputs' shapes. */
static enum status run_once(struct model_session *session, const struct pass_shape *shape,
                            const struct model_batch *batch, struct model_array *outputs,
                            struct error *error)
{
    if (prepare_model(session, shape, error))
        return error_status(error);

    /* The memory of smaller passes goes back, so that the session holds only what its largest
     * needs. Their graphs go too, because ONNX Runtime now replaces buffers of its own that they
     * use. */
    const bool is_largest = !shapes_cover(&session->shapes, shape);
    if (is_largest) {
        shapes_drop_graphs(&session->shapes, &session->stream);
        arena_trim(&session->arena);
    }

    const uint64_t release_count = session->arena.release_count;
    const uint64_t fingerprint = arena_fingerprint(&session->arena);
    struct pass pass = {0};
    enum status status = start_pass(session, shape, batch, &pass, error);

    if (!status && is_largest)
        shapes_add_largest(&session->shapes, shape);
    if (!status && batch)
        status = pass_scatter(session, shape, &pass.tensors, batch, error);
    if (!status && outputs)
        memcpy(outputs, pass.tensors.output_shapes, sizeof pass.tensors.output_shapes);
    if (!status)
        status = session->stream.calls->wait(&session->stream, 0, error);
    pass_clear(session, &pass);

    /* A graph would overwrite a block that this pass has kept. */
    const bool has_kept_memory = arena_fingerprint(&session->arena) != fingerprint;
    if (has_kept_memory || session->arena.release_count != release_count)
        shapes_drop_graphs(&session->shapes, &session->stream);
    session->graph_setbacks += has_kept_memory && !is_largest;
    return status;
}

/* Some models load with their channels last, but run only without. */
static enum status run_plainly(struct model_session *session, const struct pass_shape *shape,
                               const struct model_batch *batch, struct model_array *outputs,
                               struct error *error)
{
    enum status status = run_once(session, shape, batch, outputs, error);

    if (status != STATUS_BAD_MODEL || session->has_settled_layout || !session->prefers_nhwc)
        return status;
    session_stop(session);
    session->prefers_nhwc = false;
    status = run_once(session, shape, batch, outputs, error);
    if (status) {
        session_stop(session);
        session->prefers_nhwc = true;
        session->has_settled_layout |= status == STATUS_BAD_MODEL;
    }
    return status;
}

/* This follows a pass of the same shape, so the libraries have their plans and kernels ready. The
 * batch's results do not depend on it. */
static void capture(struct model_session *session, struct shape_entry *entry)
{
    struct stream *stream = &session->stream;
    const uint64_t release_count = session->arena.release_count;
    const uint64_t fingerprint = arena_fingerprint(&session->arena);
    struct pass pass = {0};
    struct error unused;

    if (pthread_mutex_trylock(&session->runtime->lock) != 0)
        return;

    bool works = !pass_allocate_inputs(session, &entry->shape, &pass, &unused) &&
                 stream->calls->begin_capture(stream);
    if (works) {
        works = !pass_start(session, &entry->shape, &pass, &unused);
        entry->graph = stream->calls->end_capture(stream);
    }
    pthread_mutex_unlock(&session->runtime->lock);
    entry->tensors = pass.tensors;
    entry->best_ns = 0;
    pass_clear(session, &pass);
    if (entry->graph && !works) {
        stream->calls->destroy(entry->graph);
        entry->graph = NULL;
    }
    if (arena_fingerprint(&session->arena) != fingerprint ||
        session->arena.release_count != release_count)
        shapes_drop_graphs(&session->shapes, stream);
    if (!entry->graph && !session->arena.refusal.status && !atomic_load(&session->is_interrupted)) {
        session->graph_setbacks++;
        entry->failed_captures++;
    }
}

static enum status replay(struct model_session *session, struct shape_entry *entry,
                          const struct model_batch *batch, struct error *error)
{
    struct stream *stream = &session->stream;
    const uint64_t start_ns = clock_now_ns();

    if (pass_gather(session, &entry->shape, &entry->tensors, batch, error) ||
        stream->calls->launch(stream, entry->graph, error) ||
        pass_scatter(session, &entry->shape, &entry->tensors, batch, error) ||
        stream->calls->wait(stream, start_ns + entry->best_ns, error))
        return error_status(error);

    const uint64_t ns = clock_now_ns() - start_ns;
    entry->best_ns = entry->best_ns ? min_u64(entry->best_ns, ns) : ns;
    /* Other work slowed the earlier runs, and the sleep has hidden this one's time. */
    if (stream->has_overslept)
        entry->best_ns = 0;
    session->graph_setbacks = 0;
    return STATUS_OK;
}

static bool uses_graphs(const struct model_session *session)
{
    return session->inspection.suits_graphs && session->graph_setbacks < GRAPH_SETBACKS_MAX;
}

static enum status run_batch(struct model_session *session, const struct model_batch *batch,
                             struct error *error)
{
    const struct model_signature *signature = &session->inspection.signature;
    const bool has_batch_axis = batch->shapes.has_batch_axis;
    const bool may_pad = has_batch_axis && !find_fixed_rows(signature);
    struct pass_shape shape;

    if (make_shape(signature, &batch->shapes, batch->count, &shape, error))
        return error_status(error);
    if (!session->runtime->is_cuda)
        return run_plainly(session, &shape, batch, NULL, error);
    if (may_pad && uses_graphs(session))
        shape.row_count = shapes_pad_finely(shape.row_count);
    else if (may_pad && session->inspection.has_convolutions)
        shape.row_count = shapes_pad_coarsely(shape.row_count);

    struct shape_entry *entry = shapes_choose(&session->shapes, &shape, may_pad, &session->stream);
    if (entry->graph)
        return replay(session, entry, batch, error);
    if (run_plainly(session, &shape, batch, NULL, error))
        return error_status(error);
    if (uses_graphs(session) && entry->failed_captures < GRAPH_SETBACKS_MAX &&
        (entry->use_count >= FREE_SHAPE_USES || has_one_item_shape(signature, has_batch_axis)))
        capture(session, entry);
    return STATUS_OK;
}

static enum status run(struct model_session *session, const struct model_batch *batch,
                       struct model_memory *memory, struct error *error)
{
    enum status status = session_enter(session, memory, error);

    return session_leave(session, status ? status : run_batch(session, batch, error), memory,
                         error);
}

static enum status run_trial(struct model_session *session, const struct trial_inputs *inputs,
                             struct trial_outputs *answer, struct error *error)
{
    const struct model_signature *signature = &session->inspection.signature;
    struct model_array several[MODEL_OUTPUTS_MAX];
    struct pass_shape shape;

    memset(answer, 0, sizeof *answer);
    if (make_shape(signature, inputs, 1, &shape, error) ||
        run_plainly(session, &shape, NULL, answer->outputs, error))
        return error_status(error);
    if (!inputs->has_batch_axis || find_fixed_rows(signature) == 1)
        return STATUS_OK;
    if (shape.row_count > 1) {
        memcpy(several, answer->outputs, sizeof several);
        for (unsigned i = 0; i < signature->output_count; i++)
            if (several[i].dimensions[0] == shape.row_count)
                answer->outputs[i].dimensions[0] = 1;
    } else {
        shape.row_count = 2;

        const enum status status = run_plainly(session, &shape, NULL, several, error);
        if (status)
            return status == STATUS_BAD_MODEL ? STATUS_OK : status;
    }
    answer->batches = true;
    for (unsigned i = 0; i < signature->output_count; i++)
        answer->batches &= several[i].type == TYPE_COUNT ||
                           array_has_rows(&several[i], &answer->outputs[i], shape.row_count);
    return STATUS_OK;
}

static enum status trial(struct model_session *session, const struct trial_inputs *inputs,
                         struct trial_outputs *outputs, struct model_memory *memory,
                         struct error *error)
{
    enum status status = session_enter(session, memory, error);

    return session_leave(session, status ? status : run_trial(session, inputs, outputs, error),
                         memory, error);
}

const struct model_engine onnx_engine = {
    .open = runtime_open,
    .close = runtime_close,
    .load = session_load,
    .unload = session_unload,
    .run = run,
    .trial = trial,
    .interrupt = session_interrupt,
};
