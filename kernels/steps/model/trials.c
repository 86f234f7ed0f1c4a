#include "kernels/steps/model/trials.h"

/* FNV-1a. A collision costs only a failed job, because every run checks its outputs' shapes. */
static uint64_t key_of(const struct trial_inputs *inputs)
{
    const uint8_t *bytes = (const uint8_t *)inputs;
    uint64_t key = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < sizeof *inputs; i++)
        key = (key ^ bytes[i]) * UINT64_C(0x100000001b3);
    return key | 1;
}

bool trials_find(const struct trials *trials, const struct trial_inputs *inputs,
                 struct trial_outputs *outputs)
{
    const uint64_t key = key_of(inputs);

    for (unsigned i = 0; i < TRIALS_KEPT; i++) {
        if (atomic_load(&trials->keys[i]) != key)
            continue;
        *outputs = trials->answers[i];
        /* The worker may have begun to replace the entry meanwhile. ThreadSanitizer has no fences,
         * and sees only one process anyway. */
#ifndef __SANITIZE_THREAD__
        atomic_thread_fence(memory_order_acquire);
#endif
        return atomic_load(&trials->keys[i]) == key;
    }
    return false;
}

void trials_add(struct trials *trials, const struct trial_inputs *inputs,
                const struct trial_outputs *outputs, bool agrees)
{
    const unsigned index = trials->next++ % TRIALS_KEPT;

    (void)atomic_exchange(&trials->keys[index], 0);
    trials->answers[index] = *outputs;
    atomic_store(&trials->keys[index], key_of(inputs));
    atomic_store(agrees ? &trials->has_agreed : &trials->has_disagreed, true);
}
