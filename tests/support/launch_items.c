#include "tests/support/launch_items.h"

#include "tests/support/random.h"
#include "tests/support/reference.h"

#define POISON 0xA5
#define GUARD_BYTES 32U
#define TABLE_BYTES (128 * KIB)

struct backend *backend;
struct error backend_error;
unsigned portions_max;

static void finish_lane(void)
{
    backend->calls->flush(backend, 0, false);
    for (bool done = false; !done;)
        assert_backend(backend->calls->poll(backend, 0, &done, &backend_error));
}

static void transfer(uint8_t *to, const uint8_t *from, uint64_t size)
{
    const struct copy copy = {.to = to, .from = from, .row_bytes = size, .rows = 1};

    assert_backend(backend->calls->copy(backend, 0, &copy, &backend_error));
    finish_lane();
}

static void buffer_create(struct buffer *buffer, uint64_t size)
{
    buffer->size = max_u64(size, 1);
    buffer->host = required(malloc(buffer->size));
    memset(buffer->host, POISON, buffer->size);
    assert_backend(
        backend->calls->allocate(backend, buffer->size, &buffer->device, &backend_error));
}

static void buffer_destroy(struct buffer *buffer)
{
    if (buffer->host)
        assert_backend(backend->calls->release(backend, buffer->device, &backend_error));
    free(buffer->host);
}

/* A list of boxes is written only as far as it has rows. */
static uint64_t partial_bytes(const struct step_kind *kind, const uint8_t *partial)
{
    const struct record_field *fields = kind->spec->fields;

    if (kind != &step_boxes && kind != &step_detect)
        return kind->partial_words * sizeof(uint64_t);
    return (uint64_t)((const uint8_t *)record_row(fields, partial, 0,
                                                  record_row_count(fields, partial, 0)) -
                      partial);
}

static void place_workspace(struct item *item, const struct plan_node *node, struct value *out)
{
    if (!node->workspace_bytes)
        return;
    buffer_create(&item->workspace, node->kind->workspace_bytes(node->options, &item->in));
    transfer(item->workspace.device, item->workspace.host, item->workspace.size);
    out->workspace = item->workspace.device;
}

/* Two items in three follow a random frame, whose state they replace in place. */
static void place_state(uint64_t *seed, struct item *item, const struct step_kind *kind,
                        struct reference_memory *memory, struct value *in, struct value *out)
{
    struct shape unused;

    buffer_create(&item->state, kind->state_bytes * item->in.size);
    out->state = item->state.device;
    if (random_below(seed, 3) == 0)
        return;
    random_fill(seed, item->state.host, item->in.size);
    free(required(reference_run_next(item->text, &item->in, item->state.host, &unused, memory)));
    transfer(item->state.device, memory->states[0], item->state.size);
    in->state = out->state;
}

/* Scatters the packed input over the device, and leaves the expected output in its buffer. */
static void place_item(uint64_t *seed, struct item *item, const struct step_kind *kind,
                       uint8_t *packed, struct value *in, struct value *out)
{
    const struct value source = value_packed(&item->in, packed);

    in->shape = &item->in;
    in->size = item->in.size;
    for (unsigned i = 0; i < format_infos[item->in.format].planes; i++) {
        const struct plane plane = shape_plane(&item->in, i);
        const uint64_t offset =
            item->is_aligned
                ? 0
                : random_below(seed, 18) *
                      (kind->reads_floats ? sizeof(float) : type_infos[item->in.type].bytes);
        struct buffer *buffer = &item->planes[i];

        in->pitches[i] = plane.row_bytes + (random_below(seed, 2) ? random_below(seed, 40) : 0);
        in->pitches[i] = round_up(in->pitches[i], item->is_aligned ? 16 : 1);
        buffer_create(buffer, offset + plane_extent(plane, in->pitches[i]));
        copy_rows(buffer->host + offset, in->pitches[i], source.planes[i], plane.row_bytes, plane);
        transfer(buffer->device, buffer->host, buffer->size);
        in->planes[i] = buffer->device + offset;
    }
    struct reference_memory memory = {.seed = item->seed};
    if (kind->state_bytes)
        place_state(seed, item, kind, &memory, in, out);
    in[1] = in[0];

    uint8_t *expected =
        required(reference_run_next(item->text, &item->in, packed, &item->out, &memory));
    if (kind->state_bytes)
        memcpy(item->state.host, memory.states[0], item->state.size);
    reference_forget(&memory);
    out->draws = draws_start(item->seed, 0, 0);
    out->shape = &item->out;
    out->size = item->out.size;

    const uint64_t unit = kind->partial_words ? 8 : type_infos[item->out.type].bytes;
    const uint64_t offset = GUARD_BYTES + (item->is_aligned ? 0 : unit * random_below(seed, 18));
    const struct plane plane = kind->partial_words
                                   ? (struct plane){partial_bytes(kind, expected), 1}
                                   : shape_plane(&item->out, 0);
    if (kind == &step_stats) {
        const struct cubatch_stats stats = reference_stats(packed, item->in.size);

        memcpy(expected, &stats, sizeof stats);
    }
    out->pitches[0] = plane.row_bytes + unit * random_below(seed, 9);
    out->pitches[0] = round_up(out->pitches[0], item->is_aligned ? 16 : 1);
    buffer_create(&item->output, offset + plane_extent(plane, out->pitches[0]) + GUARD_BYTES);
    transfer(item->output.device, item->output.host, item->output.size);
    copy_rows(item->output.host + offset, out->pitches[0], expected, plane.row_bytes, plane);
    out->planes[0] = item->output.device + offset;
    free(expected);
}

static bool is_as_expected(const struct buffer *buffer)
{
    uint8_t *made = required(malloc(buffer->size));

    transfer(made, buffer->device, buffer->size);

    const bool is_equal = memcmp(made, buffer->host, buffer->size) == 0;
    free(made);
    return is_equal;
}

static void check_item(struct item *item)
{
    if (!is_as_expected(&item->output) || (item->state.host && !is_as_expected(&item->state)))
        fail_msg("%s is wrong on %s %ux%u, %zu bytes", item->text,
                 format_infos[item->in.format].name, item->in.width, item->in.height,
                 (size_t)item->in.size);
    buffer_destroy(&item->output);
    buffer_destroy(&item->state);
    buffer_destroy(&item->workspace);
    for (unsigned i = 0; i < PLANES_MAX; i++)
        buffer_destroy(&item->planes[i]);
}

/* Appends the item's op, or while `portions_max` is set, ops for portions of it. A record's
 * portions need merging, so the system tests cover those. */
static void append_portions(uint64_t *seed, struct launch *launch, uint8_t *table,
                            const struct plan_node *node, const struct value *in,
                            const struct value *out)
{
    const uint32_t total = step_count_units(node->kind, node->options, in->shape, out->shape);
    struct portion portion = {.total = total};

    if (!portions_max || node->kind->partial_words) {
        launch_append(launch, table, node->kind, node->options, in, out);
        return;
    }
    for (unsigned left = portions_max; portion.end < total; left--) {
        struct value values[] = {in[0], in[1], *out};

        portion.first = portion.end;
        portion.end =
            left == 1 ? total : portion.first + 1 + random_below(seed, total - portion.first);
        step_narrow(node->kind, portion, values, &values[2]);
        launch_append(launch, table, node->kind, node->options, values, &values[2]);
    }
}

unsigned run_items(uint64_t *seed, struct item *items, unsigned count)
{
    uint8_t *tables = required(aligned_alloc(TABLE_BYTES, STEP_COUNT * TABLE_BYTES));
    struct launch launches[STEP_COUNT] = {0};
    uint8_t *pinned = NULL;
    unsigned flat = 0;

    assert_backend(
        backend->calls->pin(backend, tables, STEP_COUNT * TABLE_BYTES, &pinned, &backend_error));
    for (struct item *item = items; item < items + count; item++) {
        uint8_t *packed = required(malloc(item->in.size + 1));
        struct value in[2] = {0};
        struct value out = {0};
        struct pipeline pipeline;
        struct plan *plan = NULL;

        assert_backend(pipeline_parse(&pipeline, item->text, &backend_error));
        assert_backend(plan_compile(&pipeline, &item->in, "", &plan, &backend_error));
        assert_int_equal(((struct plan *)required(plan))->node_count, 1);
        const struct plan_node *step = plan->nodes;
        (step->kind == &step_stats ? random_fill_runs : random_fill)(seed, packed, item->in.size);
        if (item->fill)
            item->fill(seed, &item->in, packed);
        place_item(seed, item, step->kind, packed, in, &out);
        place_workspace(item, step, &out);
        launches[step->id].code = &step->kind->code;
        append_portions(seed, &launches[step->id], tables + step->id * TABLE_BYTES, step, in, &out);
        plan_release(plan);
        pipeline_clear(&pipeline);
        free(packed);
    }
    for (unsigned id = 0; id < STEP_COUNT; id++) {
        struct launch *launch = &launches[id];
        struct buffer table = {0};

        if (launch->op_count == 0)
            continue;
        flat += launch_is_flat(launch) != 0;
        buffer_create(&table, launch->op_count * launch->code->op_size);
        transfer(table.device, tables + id * TABLE_BYTES, table.size);
        launch->ops = launch_is_flat(launch) ? pinned + id * TABLE_BYTES : table.device;
        assert_backend(backend->calls->launch(backend, 0, launch, &backend_error));
        finish_lane();
        buffer_destroy(&table);
    }
    for (unsigned i = 0; i < count; i++)
        check_item(&items[i]);
    assert_backend(backend->calls->unpin(backend, tables, &backend_error));
    free(tables);
    return flat;
}
