#include "kernels/steps/reduce/top.h"

#include "kernels/steps/step.h"

#include <assert.h>

static_assert(TOP_PARTIAL_WORDS % 8 == 0 && TOP_PARTIAL_WORDS <= PARTIAL_WORDS_MAX,
              "the size of a partial record");

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    struct top_op *op = untyped;
    const uint64_t count = in->size / type_infos[in->shape->type].bytes;
    const uint64_t tile_elements =
        round_up(count_tiles(count, TOP_TILES_MAX), TOP_TILE_ELEMENTS_MIN);

    reduce_op_describe(&op->task.item, in, out);
    op->task.element_count = count;
    op->task.tile_elements = tile_elements;
    op->task.type = in->shape->type;
    op->task.wanted = (uint32_t)options[TOP_COUNT].number;
    op->lock = op->tiles_done = op->row_count = 0;
    return count_tiles(count, tile_elements);
}

static inline void offer(struct top_partial *best, struct top_row row)
{
    top_insert(best->rows, &best->row_count, best->wanted, row);
}

static void run_on_cpu(const void *untyped)
{
    const struct top_task task = ((const struct top_op *)untyped)->task;
    struct top_partial best = {.element_count = task.element_count, .wanted = task.wanted};

    for (uint64_t i = 0; i < task.element_count; i++)
        offer(&best, (struct top_row){i, top_key(element_read(task.type, task.item.in, i))});
    memcpy(task.item.partial, &best, sizeof best);
}

static void merge(uint64_t *total, const uint64_t *next)
{
    struct top_partial best;
    struct top_partial later;

    memcpy(&best, total, sizeof best);
    memcpy(&later, next, sizeof later);
    /* A client may give each piece its own K. Only the least of them is known for the whole. */
    if (later.wanted && (!best.wanted || later.wanted < best.wanted))
        best.wanted = later.wanted;
    while (best.row_count > best.wanted)
        best.rows[--best.row_count] = (struct top_row){0};
    for (const struct top_row *row = later.rows; row < later.rows + later.row_count; row++)
        offer(&best, (struct top_row){best.element_count + row->index, row->key});
    best.element_count += later.element_count;
    memcpy(total, &best, sizeof best);
}

static uint64_t score_bits(uint64_t key)
{
    const uint64_t quiet_nan = UINT64_C(0x7FF8) << 48;

    return key == 0 ? quiet_nan : key & TOP_SIGN ? key ^ TOP_SIGN : ~key;
}

static void finish(const uint64_t *partial, uint64_t *record)
{
    const struct top_partial *best = (const void *)partial;
    const uint64_t count = min_u64(best->row_count, TOP_ROWS_MAX);

    *record++ = count;
    for (uint64_t i = 0; i < count; i++) {
        *record++ = best->rows[i].index;
        *record++ = score_bits(best->rows[i].key);
    }
    memset(record, 0, (TOP_ROWS_MAX - count) * sizeof(struct top_row));
}

const struct step_kind step_top = {
    .spec = &top_spec,
    .code = STEP_CODE(top),
    .needs_packed_input = true,
    .streams = true,
    .partial_words = TOP_PARTIAL_WORDS,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .speed = {10, 1000},
    .describe = describe,
    .merge = merge,
    .finish = finish,
};
