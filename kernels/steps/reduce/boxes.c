#include "kernels/steps/reduce/boxes.h"

#include "kernels/steps/step.h"

#include <assert.h>

#define PARTIAL_WORDS BOX_PARTIAL_WORDS(BOXES_ROWS_MAX, BOXES_ROW_WORDS)
static_assert(PARTIAL_WORDS <= PARTIAL_WORDS_MAX, "the size of a partial record");

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)out;
    if (step_require_image("boxes", in, true, error))
        return error_status(error);
    if (in->format != FORMAT_GRAY)
        return failure(error, STATUS_BAD_SHAPE,
                       "boxes does not take %s: put convert=gray and threshold before it",
                       format_infos[in->format].name);
    if (in->size > BOXES_PIXELS_MAX)
        return failure(error, STATUS_LIMIT,
                       "boxes takes at most %u pixels, and the image is %ux%u: resize it first",
                       BOXES_PIXELS_MAX, in->width, in->height);
    return step_require_points("boxes", in, error);
}

static uint64_t count_cells(const struct shape *in)
{
    return count_tiles(in->width, CELL_COLUMNS) * count_tiles(in->height, 2);
}

static uint64_t workspace_bytes(const struct option_value *options, const struct shape *in)
{
    const uint64_t node_bytes = sizeof(struct extent) + 2 * sizeof(uint32_t);

    (void)options;
    return sizeof(struct boxes_ranking) +
           count_cells(in) * (sizeof(struct cell) + CELL_RUNS_MAX * node_bytes);
}

/* A narrow picture costs as much as its whole cells. */
static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    (void)options, (void)out;
    return count_cells(in) * CELL_COLUMNS * 2;
}

static uint32_t count_units(const struct option_value *options, const struct shape *in,
                            const struct shape *out)
{
    (void)options, (void)in, (void)out;
    return BOXES_PASSES * PASS_UNITS;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const uint64_t cells = count_cells(in->shape);
    struct boxes_op *op = untyped;
    struct components *all = &op->components;
    uint64_t most_cells = 0;

    *op = (struct boxes_op){
        .components = {.pixels = in->planes[0],
                       .pitch = in->pitches[0],
                       .width = in->shape->width,
                       .height = in->shape->height,
                       .cells_across = (uint32_t)count_tiles(in->shape->width, CELL_COLUMNS),
                       .area_min = (uint32_t)options[BOXES_MIN].number},
        .rank_units = step_pass_part(out, BOXES_RANK),
        .map = source_map_of(in->shape),
        .ranking = (void *)out->workspace,
        .partial = (void *)out->planes[0],
        .wanted = (uint64_t)options[BOXES_MAX].number};
    all->root_count = &op->ranking->root_count;
    all->cells = (void *)(op->ranking + 1);
    all->parents = (void *)(all->cells + cells);
    all->roots = all->parents + cells * CELL_RUNS_MAX;
    all->extents = (void *)(all->roots + cells * CELL_RUNS_MAX);
    for (unsigned pass = 0; pass < BOXES_RANK; pass++) {
        op->cells[pass] = pass_share(step_pass_part(out, pass), cells);
        most_cells = max_u64(most_cells, op->cells[pass].end - op->cells[pass].first);
    }
    return count_tiles(most_cells, BOXES_TILE_CELLS);
}

static void rank(const struct boxes_op *op)
{
    struct boxes_ranking *best = op->ranking;
    const struct pass_part part = pass_share(op->rank_units, best->root_count);
    uint64_t count = op->rank_units.first ? best->row_count : 0;

    for (uint32_t i = part.first; i < part.end; i++)
        top_insert(best->rows, &count, op->wanted, boxes_listed(op, i));
    best->row_count = (uint32_t)count;
    if (!pass_is_ended_by(op->rank_units))
        return;
    op->partial[0] = count;
    for (uint32_t i = 0; i < count; i++)
        boxes_write_row(op, i, best->rows[i]);
}

VECTORISED static void run_on_cpu(const void *untyped)
{
    const struct boxes_op *op = untyped;
    const struct components all = op->components;

    for (uint32_t i = op->cells[BOXES_START].first; i < op->cells[BOXES_START].end; i++)
        components_start(&all, i);
    for (uint32_t i = op->cells[BOXES_JOIN].first; i < op->cells[BOXES_JOIN].end; i++)
        components_join(&all, i);
    for (uint32_t i = op->cells[BOXES_MEASURE].first; i < op->cells[BOXES_MEASURE].end; i++)
        components_measure(&all, i);
    for (uint32_t i = op->cells[BOXES_LIST].first; i < op->cells[BOXES_LIST].end; i++)
        components_list(&all, i);
    if (op->rank_units.first < op->rank_units.end)
        rank(op);
}

static void merge(uint64_t *total, const uint64_t *next)
{
    if (next[0])
        box_rows_copy(total, next, BOXES_ROWS_MAX, BOXES_ROW_WORDS);
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    box_rows_finish(record, partial, BOXES_ROWS_MAX, BOXES_ROW_WORDS);
}

/* Its loads are too scattered to cross PCIe, so it uses no input in host memory. */
const struct step_kind step_boxes = {
    .spec = &boxes_spec,
    .code = STEP_CODE(boxes),
    .is_serial = true,
    .partial_words = PARTIAL_WORDS,
    .speed = {20, 2000},
    .shape = shape,
    .work = work,
    .count_units = count_units,
    .workspace_bytes = workspace_bytes,
    .describe = describe,
    .merge = merge,
    .finish = finish,
};
