#include "kernels/pipeline/rewrite.h"

#include "kernels/steps/image/coarse.h"
#include "kernels/steps/image/pairs.h"

#include <string.h>

/* Removes a node. The nodes that read its output read its input instead. */
static void bypass(struct plan *plan, struct plan_node *removed)
{
    for (struct plan_node *node = removed; node < plan->nodes + plan->node_count; node++)
        node->in = node->in == removed->out ? removed->in : node->in;
    plan->node_count--;
    memmove(removed, removed + 1,
            (size_t)(plan->nodes + plan->node_count - removed) * sizeof *removed);
}

/* The job's input is the decoded frame already, so the nodes that read `decode` read that. */
static void drop_video_decode(struct plan *plan)
{
    if (plan->pipeline->video_step)
        bypass(plan, &plan->nodes[plan->pipeline->video_step - 1]);
}

/* If no node reads the chroma, a third of the frame need not cross PCIe. */
static void drop_chroma(struct plan *plan)
{
    struct shape *input = &plan->values[VALUE_INPUT].shape;

    if (shape_family(input) != FAMILY_YUV)
        return;
    for (const struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++)
        if (node->in == VALUE_INPUT &&
            !(node->kind->reads_only_luma && node->kind->reads_only_luma(node->options)))
            return;
    *input = shape_make(FORMAT_GRAY, input->width, input->height, 1);
}

/* Whether the next node is of that kind, follows this one in the text, and is its only reader. */
static bool feeds_only(const struct plan *plan, const struct plan_node *node,
                       const struct step_kind *kind)
{
    const struct plan_node *end = plan->nodes + plan->node_count;
    const struct plan_node *next = node + 1;

    if (next == end || next->kind != kind || next->in != node->out ||
        next->options != node->options + spec_option_count(node->kind->spec))
        return false;
    for (const struct plan_node *other = next + 1; other < end; other++)
        if (other->in == node->out)
            return false;
    return true;
}

/* Removes the `count` nodes after this one, and gives it the output of the last of them. */
static void absorb(struct plan *plan, struct plan_node *node, unsigned count)
{
    node->out = node[count].out;
    plan->node_count = (uint8_t)(plan->node_count - count);
    memmove(node + 1, node + 1 + count,
            (size_t)(plan->nodes + plan->node_count - (node + 1)) * sizeof *node);
}

/* Puts kernels/steps/image/fused.h in place of the steps that it stands for. */
static void fuse(struct plan *plan)
{
    for (unsigned i = 0; i < plan->node_count; i++) {
        struct plan_node *node = &plan->nodes[i];

        if (node->kind != &step_convert || node->kind->reads_only_luma(node->options) ||
            !feeds_only(plan, node, &step_resize) ||
            node[1].options[RESIZE_METHOD].choice == RESIZE_AREA)
            continue;
        absorb(plan, node, feeds_only(plan, node + 1, &step_tensor) ? 2 : 1);
        node->kind = &step_fused;
        node->id = STEP_fused;
    }
}

static void join_pairs(struct plan *plan)
{
    for (unsigned i = 0; i < plan->node_count; i++) {
        struct plan_node *node = &plan->nodes[i];

        for (const struct step_pair *pair = step_pairs; pair->first; pair++) {
            if (node->kind != pair->first || !feeds_only(plan, node, pair->second))
                continue;
            absorb(plan, node, 1);
            node->kind = pair->joined;
            node->id = pair->id;
        }
    }
}

/* Puts kernels/steps/image/coarse.h in place of a resize that would leave the GPU mostly idle. */
static void spread_areas(struct plan *plan)
{
    for (struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        const struct shape *in = &plan->values[node->in].shape;
        const struct shape *out = &plan->values[node->out].shape;
        const uint64_t pixels = (uint64_t)out->width * out->height;

        if (node->kind == &step_resize && node->options[RESIZE_METHOD].choice == RESIZE_AREA &&
            pixels <= COARSE_PIXELS_MAX && in->size > pixels * COARSE_TILE_BYTES &&
            in->width >= out->width && in->height >= out->height) {
            node->kind = &step_coarse;
            node->id = STEP_coarse;
        }
    }
}

/* Engines, users' kernels and steps that make records may need their input packed, or may read its
 * transform. */
static bool reads_any_picture(const struct plan *plan, const struct plan_node *node)
{
    return !node->kind->runs_on_engine && !node->kind->runs_user_code &&
           !plan->values[node->out].is_record;
}

static bool is_needless_copy(const struct plan *plan, const struct plan_node *node)
{
    bool is_read = false;

    if (node->kind != &step_convert ||
        plan->values[node->in].shape.format != plan->values[node->out].shape.format)
        return false;
    for (const struct plan_node *other = node; other < plan->nodes + plan->node_count; other++) {
        if (other->in == node->out && !reads_any_picture(plan, other))
            return false;
        is_read |= other->in == node->out;
    }
    return is_read;
}

/* Drops each `convert` to the format that its input has, if only image steps read it. Those steps
 * keep their rounds, so they share launches with the jobs that do convert. */
static void drop_copies(struct plan *plan)
{
    for (unsigned i = plan->node_count; i--;)
        if (is_needless_copy(plan, &plan->nodes[i]))
            bypass(plan, &plan->nodes[i]);
}

void plan_rewrite(struct plan *plan)
{
    drop_video_decode(plan);
    drop_chroma(plan);
    fuse(plan);
    join_pairs(plan);
    spread_areas(plan);
    drop_copies(plan);
}
