#include "daemon/worker/run/placement.h"

static inline bool suits_in_place(const struct job *job, const struct memory_ref *ref,
                                  const struct plan_value *value, uint64_t size)
{
    const struct region *region = ref->region;
    const uint64_t starts = ref->offset | (job->item_count > 1 ? ref->stride : 0);

    return size == 0 || ((starts & (value->alignment - 1U)) == 0 &&
                         (region->is_slab || (region->device && size <= value->in_place_bytes)));
}

static bool output_suits_in_place(const struct job *job, const struct memory_ref *ref,
                                  const struct plan_value *value, uint64_t size)
{
    const bool is_padded =
        value->shape.width && ref->pitch != shape_plane(&value->shape, 0).row_bytes;

    return !value->is_for_engine && suits_in_place(job, ref, value, size) &&
           !(is_padded &&
             (value->must_be_packed || ref->pitch % type_infos[value->shape.type].bytes));
}

static inline bool input_suits_in_place(const struct job *job)
{
    const struct plan_value *value = &job->plan->values[VALUE_INPUT];
    bool suits = (job->pipeline.input_is_packed || !value->must_be_packed) && !value->is_for_engine;

    for (unsigned i = 0; i < format_infos[value->shape.format].planes; i++)
        suits &= suits_in_place(job, &job->memory.refs[i], value, job->length);
    return suits;
}

static bool planes_are_packed(const struct job *job)
{
    const struct shape *shape = &job->plan->values[VALUE_INPUT].shape;
    const struct memory_ref *refs = job->memory.refs;
    uint64_t offset = refs[0].offset;

    for (unsigned i = 0; i < format_infos[shape->format].planes; i++) {
        const struct plane plane = shape_plane(shape, i);

        if (refs[i].region != refs[0].region || refs[i].offset != offset ||
            (plane.rows > 1 && refs[i].pitch != plane.row_bytes) ||
            (job->item_count > 1 && refs[i].stride != refs[0].stride))
            return false;
        offset += plane.rows * plane.row_bytes;
    }
    return true;
}

/* The worker writes records itself, and an engine writes files, so only arrays can need a copy. */
static void place_results(struct job *job)
{
    const struct plan *plan = job->plan;

    for (unsigned i = 0; i < plan->pipeline->result_count; i++) {
        const unsigned index = plan->pipeline->results[i].value;
        const struct plan_value *value = &plan->values[index];
        const uint64_t size = plan_value_size(value, job->length);

        if (pipeline_result_kind(plan->pipeline, i)->encodes)
            continue;
        if (!value->is_record || !ring_result_holds(size))
            job->moved_bytes += size;
        if (!value->is_record && !output_suits_in_place(job, job_ref_of(job, index), value, size))
            job->pipeline.copied |= value_bit(index);
    }
}

/* Every item of a stack is given as much as the one that needs the most. */
__attribute__((noinline)) static void add_up_scratch(struct job *job)
{
    struct memory_demand *memory = &job->memory;
    uint64_t slot_bytes[VALUES_MAX];

    for (uint32_t i = 0; i < (job_has_item_plans(job) ? job->item_count : 1); i++) {
        const struct plan *plan = job_plan_of(job, i);

        memory->scratch_bytes = max_u64(
            memory->scratch_bytes,
            plan_slots(plan, plan->intermediates | job->pipeline.copied, job->length, slot_bytes));
    }
    if (job->plan->pipeline->streams && job->pipeline.input_is_packed &&
        job->length > PIECE_BYTES_MIN)
        job->piece_factor =
            (uint8_t)(memory->scratch_bytes / round_up(job->length, SCRATCH_ALIGNMENT));
    memory->least_bytes =
        job->piece_factor ? job->piece_factor * PIECE_BYTES_MIN : memory->scratch_bytes;
}

void placement_decide(struct job *job)
{
    const struct plan *plan = job->plan;
    const struct plan_value *second = &plan->values[VALUE_SECOND];
    const bool decodes = plan->pipeline->decodes; /* Then an engine reads the input in place. */
    struct pipeline_job *own = &job->pipeline;
    struct memory_demand *memory = &job->memory;

    memory->is_staged = job_is_staged(job);
    own->input_is_packed = decodes || !plan->input.width || planes_are_packed(job);
    own->copied = decodes || input_suits_in_place(job) ? 0 : value_bit(VALUE_INPUT);
    job->moved_bytes = decodes ? 0 : job->length;
    if (own->second_ref && !suits_in_place(job, &memory->refs[own->second_ref], second,
                                           plan_value_size(second, job->length)))
        own->copied |= value_bit(VALUE_SECOND);
    if (!own->record_in_ring)
        place_results(job);
    if (own->copied || plan->intermediates || plan->has_workspace || own->item_plans)
        add_up_scratch(job);

    bool uses_device = memory->scratch_bytes || plan->state_bytes || memory->is_staged;
    for (unsigned i = 0; i < memory->ref_count; i++)
        uses_device |= memory->refs[i].region->is_slab;
    memory->uses_device = uses_device;
    job->lane_class = plan->pipeline->kernel_steps ? LANE_USER
                      : uses_device                ? LANE_HEAVY
                                                   : LANE_LIGHT;
}

void placement_dry_run(struct job *job, struct memory_ref refs[JOB_REFS_MAX],
                       struct open_pipeline *open, struct plan *plan, uint64_t length)
{
    const struct pipeline *pipeline = &open->pipeline;
    const uint8_t planes = format_infos[plan->input.format].planes;

    *job = (struct job){.item_count = 1,
                        .plan = plan,
                        .corrections = &open->corrections,
                        .length = plan_value_size(&plan->values[VALUE_INPUT], length),
                        .memory.refs = refs,
                        .pipeline = {.open = open,
                                     .second_ref = pipeline->takes_second ? planes : 0,
                                     .first_result_ref = planes + 1}};
    for (unsigned i = 0; i < JOB_REFS_MAX; i++)
        refs[i] = (struct memory_ref){.region = &empty_region};
    for (uint64_t i = 0, offset = 0; i < planes; i++) {
        const struct plane plane = shape_plane(&plan->input, (unsigned)i);

        refs[i].offset = offset;
        refs[i].pitch = plane.row_bytes;
        offset += plane.rows * plane.row_bytes;
    }
    for (unsigned i = 0; i < pipeline->result_count; i++)
        refs[planes + 1 + i].pitch =
            shape_plane(&plan->values[pipeline->results[i].value].shape, 0).row_bytes;
    placement_decide(job);
}
