#include "kernels/pipeline/copies.h"

#include <string.h>

/* Any other step may need its input packed, or may read its transform. */
static bool reads_any_picture(const struct plan *plan, const struct plan_node *node)
{
    return !node->kind->runs_on_engine && !node->kind->runs_user_code &&
           !plan->values[node->out].is_record;
}

static bool is_needless(const struct plan *plan, const struct plan_node *node)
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

void plan_drop_copies(struct plan *plan)
{
    for (unsigned i = plan->node_count; i--;) {
        struct plan_node *copy = &plan->nodes[i];

        if (!is_needless(plan, copy))
            continue;
        for (struct plan_node *node = copy; node < plan->nodes + plan->node_count; node++)
            node->in = node->in == copy->out ? copy->in : node->in;
        plan->node_count--;
        memmove(copy, copy + 1, (plan->node_count - i) * sizeof *copy);
    }
}
