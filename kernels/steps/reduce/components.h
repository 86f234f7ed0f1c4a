/* Finds the 8-connected components of a picture, by union and find.
 *
 * The picture is cut into cells of 32 x 2 pixels. In two rows, any set pixels in neighbouring
 * columns touch. So a run, which is a stretch of a cell's columns that have a set pixel, is
 * connected. Each run is a node. Runs that touch are joined in a tree, whose root is the node with
 * the lowest index, so the result does not depend on the order of the work.
 *
 * Each pass is a function of one cell. The GPU gives every cell a thread, and the CPU takes the
 * cells in turn.
 */
#ifndef KERNELS_STEPS_REDUCE_COMPONENTS_H
#define KERNELS_STEPS_REDUCE_COMPONENTS_H

#include "kernels/steps/words.h"

#define CELL_COLUMNS 32U
#define CELL_RUNS_MAX (CELL_COLUMNS / 2)

/* Bit i stands for the pixel in column i. */
struct cell {
    uint32_t upper;
    uint32_t lower;
};

/* Both ends are included. */
struct extent {
    uint32_t area;
    uint32_t left;
    uint32_t top;
    uint32_t right;
    uint32_t bottom;
};

/* All but the picture is in the workspace. Only the nodes that have a run are ever touched. */
struct components {
    const uint8_t *pixels;
    uint64_t pitch;
    uint32_t width;
    uint32_t height;
    uint32_t cells_across;
    uint32_t area_min;
    struct cell *cells;
    uint32_t *parents;      /* of each node; a root is its own parent */
    struct extent *extents; /* of each node's run, and in the end of a root's whole component */
    uint32_t *roots;        /* those with enough area, in any order */
    uint32_t *root_count;
};

/* Gives a bit for the first column of each run. */
SHARED_CODE uint32_t cell_starts(struct cell cell)
{
    const uint32_t columns = cell.upper | cell.lower;

    return columns & ~(columns << 1);
}

/* The node of the run that starts in that column. */
SHARED_CODE uint32_t cell_node(uint32_t index, uint32_t start)
{
    return index * CELL_RUNS_MAX + start / 2;
}

/* The node of the run that has that column. */
SHARED_CODE uint32_t cell_node_at(uint32_t index, struct cell cell, uint32_t column)
{
    return cell_node(index, bits_highest(cell_starts(cell) & (UINT32_MAX >> (31 - column))));
}

SHARED_CODE uint32_t components_read_bits(const uint8_t *pixels, uint32_t count)
{
    uint32_t bits = 0;

    for (uint32_t i = 0; i < count; i++)
        bits |= (uint32_t)(pixels[i] != 0) << i;
    return bits;
}

SHARED_CODE uint32_t components_read_row(const struct components *all, uint32_t x, uint32_t y)
{
    const uint8_t *pixels = all->pixels + y * all->pitch + x;

    /* With a constant count, the compiler can unroll or vectorise the loop. */
    return all->width - x >= CELL_COLUMNS ? components_read_bits(pixels, CELL_COLUMNS)
                                          : components_read_bits(pixels, all->width - x);
}

/* The first pass makes each of the cell's runs a component of its own. */
SHARED_CODE void components_start(const struct components *all, uint32_t index)
{
    const uint32_t x = index % all->cells_across * CELL_COLUMNS;
    const uint32_t y = index / all->cells_across * 2;
    const struct cell cell = {components_read_row(all, x, y),
                              y + 1 < all->height ? components_read_row(all, x, y + 1) : 0};

    if (index == 0)
        *all->root_count = 0;
    all->cells[index] = cell;
    for (uint32_t left = cell.upper | cell.lower; left; left ^= bits_lowest_run(left)) {
        const uint32_t run = bits_lowest_run(left);
        const uint32_t node = cell_node(index, bits_lowest(run));
        const struct extent extent = {bits_count(run & cell.upper) + bits_count(run & cell.lower),
                                      x + bits_lowest(run), run & cell.upper ? y : y + 1,
                                      x + bits_highest(run), run & cell.lower ? y + 1 : y};

        all->parents[node] = node;
        all->extents[node] = extent;
    }
}

/* This halves the path as it goes, so that long shapes do not make it slow. A node's new parent is
 * always an earlier node of its own tree, whatever other threads do. */
SHARED_CODE uint32_t components_find(uint32_t *parents, uint32_t node)
{
    for (;;) {
        const uint32_t parent = word_load(&parents[node]);
        const uint32_t above = word_load(&parents[parent]);

        if (above == parent)
            return parent;
        word_lower(&parents[node], above);
        node = above;
    }
}

/* It tries again only if another thread has joined the later root to something meanwhile. */
SHARED_CODE void components_unite(uint32_t *parents, uint32_t a, uint32_t b)
{
    for (;;) {
        a = components_find(parents, a);
        b = components_find(parents, b);

        const uint32_t later = a > b ? a : b;
        if (a == b || word_replace(&parents[later], later, a > b ? b : a))
            return;
    }
}

/* Joins the runs of a cell to those of the cell straight above it. */
SHARED_CODE void components_join_above(const struct components *all, uint32_t index,
                                       struct cell cell)
{
    const uint32_t other = index - all->cells_across;
    const struct cell above = all->cells[other];

    for (uint32_t left = cell.upper | cell.lower; left; left ^= bits_lowest_run(left)) {
        const uint32_t run = bits_lowest_run(left);
        const uint32_t upper = run & cell.upper;

        for (uint32_t touched = (upper | upper << 1 | upper >> 1) & above.lower; touched;
             touched ^= bits_lowest_run(touched))
            components_unite(all->parents, cell_node(index, bits_lowest(run)),
                             cell_node_at(other, above, bits_lowest(touched)));
    }
}

/* Joins the run at the right end of one cell to the run at the left end of another. */
SHARED_CODE void components_join_ends(const struct components *all, uint32_t left, uint32_t right)
{
    components_unite(all->parents, cell_node_at(left, all->cells[left], CELL_COLUMNS - 1),
                     cell_node(right, 0));
}

/* The second pass joins the cell's runs to those that they touch on their left and above. */
SHARED_CODE void components_join(const struct components *all, uint32_t index)
{
    const uint32_t first = 1;
    const uint32_t last = 1U << (CELL_COLUMNS - 1);
    const struct cell *cells = all->cells;
    const struct cell cell = cells[index];
    const uint32_t column = index % all->cells_across;

    if (column && ((cell.upper | cell.lower) & first) &&
        ((cells[index - 1].upper | cells[index - 1].lower) & last))
        components_join_ends(all, index - 1, index);
    if (index < all->cells_across || !cell.upper)
        return;

    const uint32_t above = index - all->cells_across;
    components_join_above(all, index, cell);
    if (column && (cell.upper & first) && (cells[above - 1].lower & last))
        components_join_ends(all, above - 1, index);
    if (column + 1 < all->cells_across && (cell.upper & last) && (cells[above + 1].lower & first))
        components_join_ends(all, index, above + 1);
}

/* The third pass adds the cell's runs to their roots. Neighbouring runs often have the same root,
 * so their areas are added up first. */
SHARED_CODE void components_measure(const struct components *all, uint32_t index)
{
    uint32_t last_root = 0;
    uint32_t area = 0;

    for (uint32_t starts = cell_starts(all->cells[index]); starts; starts &= starts - 1) {
        const uint32_t node = cell_node(index, bits_lowest(starts));
        const uint32_t root = components_find(all->parents, node);

        if (root == node)
            continue;

        const struct extent own = all->extents[node];
        struct extent *whole = &all->extents[root];

        if (area && root != last_root)
            word_add(&all->extents[last_root].area, area);
        area = own.area + (root == last_root ? area : 0);
        last_root = root;
        word_lower(&whole->left, own.left);
        word_lower(&whole->top, own.top);
        word_raise(&whole->right, own.right);
        word_raise(&whole->bottom, own.bottom);
    }
    if (area)
        word_add(&all->extents[last_root].area, area);
}

/* The fourth pass lists the cell's roots that have enough area. */
SHARED_CODE void components_list(const struct components *all, uint32_t index)
{
    uint32_t chosen = 0;

    for (uint32_t starts = cell_starts(all->cells[index]); starts; starts &= starts - 1) {
        const uint32_t node = cell_node(index, bits_lowest(starts));

        if (all->parents[node] == node && all->extents[node].area >= all->area_min)
            chosen |= 1U << bits_lowest(starts);
    }
    for (uint32_t at = chosen ? word_add(all->root_count, bits_count(chosen)) : 0; chosen;
         chosen &= chosen - 1)
        all->roots[at++] = cell_node(index, bits_lowest(chosen));
}

#endif
