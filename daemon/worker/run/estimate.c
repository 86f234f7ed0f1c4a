#include "daemon/worker/run/estimate.h"

#include <math.h>

float estimate_slowest_steps(const struct estimator *estimator, const struct job *job)
{
    float ns = 0;

    for (uint32_t i = 0; i < (job_has_item_plans(job) ? job->item_count : 1); i++)
        ns = fmaxf(ns, estimate_steps(estimator, job, job_plan_of(job, i), job->length));
    return ns;
}

uint64_t estimate_cautious_limit(const struct estimator *estimator, const struct job *job,
                                 const struct plan *plan, uint64_t limit_ns)
{
    const float *factors = job->corrections->factors;
    double corrected = estimate_copies(estimator, job, job->moved_bytes);
    double cautious = corrected / fminf(factors[CORRECTION_OF_COPIES], 1);

    for (const struct plan_node *node = plan->nodes; node < plan->nodes + plan->node_count;
         node++) {
        const double ns = estimate_node(estimator, job, node, job->length);

        corrected += ns;
        cautious += ns / fminf(factors[node->round], 1);
    }
    corrected = fmax(corrected, (double)estimator->item_min_ns);
    return cautious > corrected ? (uint64_t)((double)limit_ns * corrected / cautious) : limit_ns;
}
