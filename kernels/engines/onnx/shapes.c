#include "kernels/engines/onnx/shapes.h"

#include "proto/util/clock.h"

#include <string.h>

/* A new size holds the model up for a fifth of a second or more. So it gets a graph only when its
 * padding has wasted this much, beyond one part in WASTE_FRACTION of the time that has passed. */
#define WASTE_NS_MAX (50 * NS_PER_MS)
#define WASTE_FRACTION 50U

uint64_t shapes_pad_finely(uint64_t row_count)
{
    return round_up(row_count, row_count <= 2 ? 1 : row_count <= 8 ? 2 : row_count <= 16 ? 4 : 8);
}

uint64_t shapes_pad_coarsely(uint64_t row_count)
{
    return round_up(row_count, row_count <= 2 ? 1 : row_count <= 8 ? 4 : 16);
}

static bool has_items(const struct shape_entry *entry, const struct pass_shape *shape)
{
    return memcmp(&entry->shape.item, &shape->item, sizeof shape->item) == 0;
}

static void drop_graph(struct shape_entry *entry, const struct stream *stream)
{
    if (entry->graph)
        stream->calls->destroy(entry->graph);
    entry->graph = NULL;
    entry->wasted_ns = 0;
}

static struct shape_entry *find_or_add(struct shapes *shapes, const struct pass_shape *shape,
                                       const struct stream *stream)
{
    struct shape_entry *oldest = shapes->entries;

    for (struct shape_entry *entry = oldest; entry < shapes->entries + SHAPES_KEPT; entry++) {
        if (entry->shape.row_count == shape->row_count && has_items(entry, shape))
            return entry;
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    drop_graph(oldest, stream);
    *oldest = (struct shape_entry){.shape = *shape};
    return oldest;
}

struct shape_entry *shapes_choose(struct shapes *shapes, const struct pass_shape *shape,
                                  bool may_pad, const struct stream *stream)
{
    struct shape_entry *own = find_or_add(shapes, shape, stream);
    struct shape_entry *larger = NULL;

    own->last_use = ++shapes->use_count;
    own->use_count++;
    if (own->graph || !may_pad)
        return own;
    for (struct shape_entry *entry = shapes->entries; entry < shapes->entries + SHAPES_KEPT;
         entry++)
        if (entry->graph && entry->shape.row_count > shape->row_count && has_items(entry, shape) &&
            (!larger || entry->shape.row_count < larger->shape.row_count))
            larger = entry;
    if (!larger)
        return own;

    const uint64_t now_ns = clock_now_ns();
    own->wasted_ns -= min_u64(own->wasted_ns, (now_ns - own->last_waste_ns) / WASTE_FRACTION);
    own->last_waste_ns = now_ns;
    own->wasted_ns +=
        larger->best_ns - larger->best_ns * shape->row_count / larger->shape.row_count;
    return own->wasted_ns < WASTE_NS_MAX ? larger : own;
}

static bool is_within(const struct pass_shape *small, const struct pass_shape *large)
{
    bool is = small->row_count <= large->row_count;

    for (unsigned i = 0; i < MODEL_INPUTS_MAX; i++)
        for (unsigned d = 0; d < small->item.inputs[i].rank; d++)
            is &= small->item.inputs[i].dimensions[d] <= large->item.inputs[i].dimensions[d];
    return is;
}

bool shapes_cover(const struct shapes *shapes, const struct pass_shape *shape)
{
    for (uint32_t i = 0; i < shapes->largest_count; i++)
        if (is_within(shape, &shapes->largest[i]))
            return true;
    return false;
}

void shapes_add_largest(struct shapes *shapes, const struct pass_shape *shape)
{
    uint32_t count = 0;

    /* If the list is full, its oldest goes. */
    for (uint32_t i = shapes->largest_count == LARGEST_KEPT; i < shapes->largest_count; i++)
        if (!is_within(&shapes->largest[i], shape))
            memmove(&shapes->largest[count++], &shapes->largest[i], sizeof *shape);
    shapes->largest[count] = *shape;
    shapes->largest_count = count + 1;
}

void shapes_drop_graphs(struct shapes *shapes, const struct stream *stream)
{
    for (unsigned i = 0; i < SHAPES_KEPT; i++)
        drop_graph(&shapes->entries[i], stream);
}
