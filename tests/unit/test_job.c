/* Whatever a client writes in a ring entry, an accepted job stays inside its own regions. */
#include "daemon/worker/run/job_template.h"
#include "daemon/worker/run/prepare.h"
#include "proto/extension.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#include <limits.h>

#define REGION_BYTES 600U

static struct error error;
static struct ring_end ring;
static struct resource_table resources;
static uint64_t pipeline_handles[8];
static uint64_t region_handles[6]; /* The last two are both handles of the buffer. */

/* The first two are the same memory. The third is not pinned, and the last not yet mapped. */
static uint8_t somewhere;
static struct region region_list[] = {
    {.size = REGION_BYTES, .identity = 1, .usable = true, .device = &somewhere},
    {.size = REGION_BYTES, .identity = 1, .usable = true, .device = &somewhere},
    {.size = REGION_BYTES, .identity = 2, .usable = true},
    {.size = REGION_BYTES, .identity = 3},
};

/* A buffer in the middle of a slab that is larger than the regions. */
static struct region slab = {.size = 3 * (uint64_t)REGION_BYTES, .usable = true, .is_slab = true};
static const _Atomic uint64_t not_lost;
static struct buffer buffer = {&slab, REGION_BYTES, REGION_BYTES, &not_lost};

/* Extension blocks lie here. */
static uint8_t block[REGION_BYTES];
static struct region block_region = {
    .host = block, .size = REGION_BYTES, .identity = 4, .usable = true};
static uint64_t block_handle;

static int set_up(void **state)
{
    static const char *const texts[] = {"stats",
                                        "convert=rgb",
                                        "convert=gray,resize=3x2,tensor",
                                        "mul",
                                        "histogram",
                                        "kernel=k",
                                        "kernel=k:out=16",
                                        "stats[a];convert=gray[g];[g]tensor[t];[g]dilate=3[d]"};
    struct open_pipeline *open = NULL;
    uint64_t serial = UINT64_MAX - 1;
    int failed = 0;

    (void)state;
    for (size_t i = 0; i < COUNT(texts); i++)
        failed |= open_pipeline_create(texts[i], 0, &open, &error) ||
                  handle_add(&resources.pipelines, &serial, open, &pipeline_handles[i], &error);
    for (size_t i = 0; i < COUNT(region_list); i++)
        region_list[i].host = block;
    for (size_t i = 0; i < COUNT(region_list); i++)
        failed |= handle_add(&resources.regions, &serial, &region_list[i], &region_handles[i],
                             &error) != STATUS_OK;
    return failed ||
           handle_add(&resources.regions, &serial, &block_region, &block_handle, &error) ||
           handle_add(&resources.buffers, &serial, &buffer, &region_handles[4], &error) ||
           handle_add(&resources.buffers, &serial, &buffer, &region_handles[5], &error);
}

/* Mostly plausible, and otherwise near where a sum would wrap. */
static uint64_t random_size(uint64_t *seed, uint32_t usual)
{
    const uint64_t small = random_below(seed, usual);

    switch (random_below(seed, 24)) {
    case 0:
        return UINT64_MAX - small;
    case 1:
        return (UINT64_MAX >> random_below(seed, 34)) + small;
    default:
        return small;
    }
}

static struct ring_job random_entry(uint64_t *seed)
{
    struct ring_job entry = {
        .pipeline = pipeline_handles[random_below(seed, COUNT(pipeline_handles))],
        .format = (uint8_t)random_below(seed, FORMAT_COUNT + 1),
        .input_spans = (uint8_t)(random_below(seed, 2) ? 1 : random_below(seed, 5)),
        .output_spans = (uint8_t)((random_below(seed, 8) + 5) / 6)};

    entry.second_spans = entry.pipeline == pipeline_handles[3];
    entry.format = entry.second_spans ? FORMAT_BYTES : entry.format;
    if (entry.format && entry.format != FORMAT_F32) {
        entry.width = (uint32_t)random_size(seed, 7);
        entry.height = (uint32_t)random_size(seed, 7);
    }
    for (unsigned i = 0; i < RING_SPANS_MAX; i++) {
        entry.spans[i].region = region_handles[(random_below(seed, 9) + 8) / 2 % 5];
        entry.spans[i].offset = random_size(seed, 400);
        entry.spans[i].size = random_size(seed, 400);
        entry.spans[i].pitch = random_below(seed, 2) ? 0 : random_size(seed, 30);
    }
    entry.spans[2].size = entry.second_spans ? entry.spans[0].size : entry.spans[2].size;
    if (random_below(seed, 4) == 0)
        ((uint8_t *)&entry)[random_below(seed, 96)] ^= (uint8_t)(1 << random_below(seed, 8));
    return entry;
}

/* Makes the job a stack, or gives it an output for each result, or both. */
static void extend(uint64_t *seed, struct ring_job *entry)
{
    struct extension extension = {.stack = random_below(seed, 4)};

    if (entry->input_spans > PLANES_MAX || entry->output_spans > 1 || entry->second_spans > 1)
        return;
    if (entry->pipeline == pipeline_handles[7]) {
        entry->output_spans = 0;
        extension.output_count = 3;
    }
    for (unsigned i = 0; i < extension.output_count; i++)
        extension.outputs[i] = (struct ring_span){
            region_handles[random_below(seed, 5)], UINT64_C(120) * i + random_size(seed, 130),
            random_size(seed, 200), random_below(seed, 4) ? 0 : random_size(seed, 30)};
    if (random_below(seed, 2) && entry->width < 7 && entry->height < 7)
        entry->spans[0].size = (uint64_t)entry->width * entry->height * max_u64(extension.stack, 1);
    entry->flags |= RING_EXTENDED;
    entry->spans[ring_job_spans(entry) - 1] =
        (struct ring_span){block_handle, 0, extension_write(&extension, block), 0};
    if (random_below(seed, 8) == 0)
        block[random_below(seed, 48)] ^= (uint8_t)(1 << random_below(seed, 8));
}

/* Visits every byte of one plane of a value, as its kernels and copies find them. `used` has the
 * bytes of each region that the job's earlier references cover. */
static void check_ref(const struct job *job, const struct memory_ref *ref, unsigned index,
                      struct plane plane, bool used[4][REGION_BYTES])
{
    const struct plan_value *value = &job->plan->values[index];
    const bool is_output = index >= VALUE_OF_STEP;
    const bool copied = (job->pipeline.copied & value_bit(index)) || value->is_record;
    const uint64_t offset = ref->offset - (ref->region->is_slab ? buffer.offset : 0);
    const uint64_t stride = job->item_count > 1 ? ref->stride : 0;

    if (plane.row_bytes == 0)
        return;
    assert_true(ref->region->usable && (ref->region->device || ref->region->is_slab || copied));
    assert_true(copied || !job->pipeline.second_ref || (ref->offset | stride) % sizeof(float) == 0);
    assert_true(offset < REGION_BYTES && (plane.rows == 1 || ref->pitch < REGION_BYTES) &&
                stride < REGION_BYTES);
    assert_true(plane.rows == 1 || ref->pitch >= plane.row_bytes);
    assert_true(!copied || value->is_record ||
                job->memory.scratch_bytes >= plan_value_size(value, job->length));
    for (uint64_t row = 0; row < job->item_count * plane.rows; row++) {
        for (uint64_t x = 0; x < plane.row_bytes; x++) {
            const uint64_t at =
                offset + row / plane.rows * stride + row % plane.rows * ref->pitch + x;

            assert_true(at < REGION_BYTES && !(is_output && used[ref->region->identity][at]));
            used[ref->region->identity][at % REGION_BYTES] = true;
        }
    }
}

static void check_refs(const struct job *job)
{
    const struct pipeline *pipeline = job->plan->pipeline;
    const struct shape in = plan_value_shape(&job->plan->values[VALUE_INPUT], job->length);
    const unsigned outputs = job->pipeline.record_in_ring ? 0 : pipeline->result_count;
    bool used[4][REGION_BYTES] = {0};

    for (unsigned i = 0; i < format_infos[in.format].planes; i++)
        check_ref(job, &job->memory.refs[i], VALUE_INPUT, shape_plane(&in, i), used);
    if (pipeline->takes_second)
        check_ref(job, job_ref_of(job, VALUE_SECOND), VALUE_SECOND, shape_plane(&in, 0), used);
    for (unsigned i = 0; i < outputs; i++) {
        const unsigned index = pipeline->results[i].value;
        const struct shape out = plan_value_shape(&job->plan->values[index], job->length);

        check_ref(job, job_ref_of(job, index), index, shape_plane(&out, 0), used);
    }
    assert_int_equal(job->memory.ref_count, format_infos[job->plan->input.format].planes +
                                                pipeline->takes_second + outputs);
}

TEST(accepted_jobs_stay_in_bounds)
{
    unsigned outcomes[STATUS_BAD_ARGUMENT + 1] = {0};
    unsigned stacks = 0;
    unsigned branches = 0;
    uint64_t seed = 1;

    for (int round = 0; round < 900000; round++) {
        struct ring_job entry = random_entry(&seed);
        struct job job = {.ring = &ring};

        if (round % 3)
            extend(&seed, &entry);
        const enum status status = job_prepare(&job, &entry, &resources, &error);

        outcomes[status]++;
        if (status)
            continue;
        check_refs(&job);
        stacks += job.item_count > 1;
        branches += job.plan->pipeline->result_count > 1;
        job_free_owned(&job);
    }
    assert_true(outcomes[STATUS_OK] > 3000 && stacks > 300 && branches > 30);
    for (int status = STATUS_BAD_SHAPE; status <= STATUS_BAD_HANDLE; status++)
        assert_true(outcomes[status] > 100);
}

/* Plain bytes, mostly as a plan for any length takes them. */
static struct ring_job likely_entry(uint64_t *seed, uint64_t pipeline)
{
    struct ring_job entry = random_entry(seed);

    entry.pipeline = pipeline;
    if (random_below(seed, 4) == 0)
        return entry;
    entry.width = entry.height = entry.format = entry.second_spans = 0;
    entry.input_spans = 1;
    for (unsigned i = 0; i < 2; i++) {
        entry.spans[i].offset &= random_below(seed, 8) ? ~UINT64_C(15) : UINT64_MAX;
        entry.spans[i].pitch *= random_below(seed, 8) == 0;
    }
    return entry;
}

static void assert_same_memory(const struct job *a, const struct job *b)
{
    const struct plan_value *results[] = {&a->plan->values[a->plan->pipeline->results[0].value],
                                          &b->plan->values[b->plan->pipeline->results[0].value]};
    const struct shape shapes[] = {plan_value_shape(results[0], a->length),
                                   plan_value_shape(results[1], b->length)};

    assert_true(a->length == b->length && a->moved_bytes == b->moved_bytes &&
                a->lane_class == b->lane_class && a->piece_factor == b->piece_factor &&
                a->pipeline.copied == b->pipeline.copied &&
                a->memory.uses_device == b->memory.uses_device &&
                a->memory.scratch_bytes == b->memory.scratch_bytes &&
                a->memory.ref_count == b->memory.ref_count && shapes_match(&shapes[0], &shapes[1]));
    assert_memory_equal(a->memory.refs, b->memory.refs,
                        a->memory.ref_count * sizeof *a->memory.refs);
}

static void compare_with_exact_plans(uint64_t pipeline)
{
    struct open_pipeline *open = required(handle_find(&resources.pipelines, pipeline));
    struct plan_cache caches[2] = {0};
    uint64_t seed = 2;
    unsigned taken = 0;

    plan_cache_clear(&open->plans);
    open->pipeline.parameters[0].name = "unused";
    for (int round = 0; round < 100000; round++) {
        const struct ring_job entry = likely_entry(&seed, pipeline);
        struct job jobs[2] = {{.ring = &ring}, {.ring = &ring}};
        enum status statuses[2];

        /* A pipeline with parameters gets no plan for any length. */
        for (unsigned i = 0; i < 2; i++) {
            open->pipeline.parameter_count = 1 - i;
            open->plans = caches[i];
            statuses[i] = job_prepare(&jobs[i], &entry, &resources, &error);
            caches[i] = open->plans;
        }
        assert_int_equal(statuses[0], statuses[1]);
        if (statuses[0])
            continue;
        assert_true(jobs[0].plan->input.size != ANY_LENGTH);
        taken += jobs[1].plan->input.size == ANY_LENGTH;
        assert_same_memory(&jobs[0], &jobs[1]);
        job_free_owned(&jobs[0]);
        job_free_owned(&jobs[1]);
    }
    plan_cache_clear(&caches[0]);
    assert_true(taken > 200);
}

TEST(a_plan_for_any_length_changes_nothing)
{
    compare_with_exact_plans(pipeline_handles[0]);
    compare_with_exact_plans(pipeline_handles[5]);
    compare_with_exact_plans(pipeline_handles[6]);
}

static uint64_t random_offset(uint64_t *seed)
{
    const uint64_t offset = random_size(seed, 400);

    return random_below(seed, 2) ? offset : offset / 16 * 16;
}

/* One picture and one output, each in a span that is large enough more often than not. */
static struct ring_job picture_entry(uint64_t *seed, uint64_t pipeline)
{
    struct ring_job entry = {.pipeline = pipeline,
                             .format = (uint8_t)random_below(seed, FORMAT_COUNT),
                             .width = 1 + random_below(seed, 6),
                             .height = 1 + random_below(seed, 6),
                             .input_spans = 1,
                             .output_spans = 1};

    for (unsigned i = 0; i < 2; i++)
        entry.spans[i] = (struct ring_span){
            region_handles[random_below(seed, COUNT(region_handles))], random_offset(seed),
            random_below(seed, 200), random_below(seed, 2) ? 0 : random_below(seed, 30)};
    return entry;
}

/* The same job in other memory. Now and then, something else about it differs too. */
static struct ring_job moved_entry(uint64_t *seed, struct ring_job entry)
{
    for (unsigned i = 0; i < 2; i++) {
        if (random_below(seed, 3) == 0)
            entry.spans[i].region = region_handles[random_below(seed, COUNT(region_handles))];
        entry.spans[i].offset = random_offset(seed);
    }
    if (random_below(seed, 3) == 0)
        ((uint8_t *)&entry)[random_below(seed, 96)] ^= (uint8_t)(1 << random_below(seed, 8));
    return entry;
}

/* Returns whether the pipeline's template suited the entry. */
static bool compare_with_general_path(const struct ring_job *entry, struct open_pipeline *open)
{
    struct job_template *kept = open->job_template;
    struct job copy = {.ring = &ring, .item_count = 1};
    struct job made = {.ring = &ring};

    if (!job_template_apply(&copy, entry, &resources))
        return false;
    open->job_template = NULL;
    assert_int_equal(job_prepare(&made, entry, &resources, &error), STATUS_OK);
    job_template_free(open->job_template);
    open->job_template = kept;
    assert_same_memory(&copy, &made);
    assert_true(shapes_match(&copy.plan->input, &made.plan->input) &&
                copy.corrections == made.corrections &&
                copy.memory.least_bytes == made.memory.least_bytes);
    assert_true(copy.pipeline.open == made.pipeline.open &&
                copy.pipeline.input_is_packed == made.pipeline.input_is_packed &&
                copy.pipeline.state_ref == made.pipeline.state_ref &&
                copy.pipeline.seed.value == made.pipeline.seed.value);
    job_free_owned(&copy);
    job_free_owned(&made);
    return true;
}

static unsigned count_template_uses(const char *text)
{
    static uint64_t serial = 1000;
    static struct journal journal;
    struct open_pipeline *open = NULL;
    uint64_t handle = 0;
    uint64_t seed = 3;
    unsigned uses = 0;

    ring.journal = &journal;
    assert_int_equal(open_pipeline_create(text, 0, &open, &error), STATUS_OK);
    assert_int_equal(handle_add(&resources.pipelines, &serial, open, &handle, &error), STATUS_OK);
    for (int round = 0; round < 5000; round++) {
        const struct ring_job entry = picture_entry(&seed, handle);
        struct job job = {.ring = &ring};

        if (job_prepare(&job, &entry, &resources, &error))
            continue;
        job_free_owned(&job);
        for (int i = 0; i < 40; i++) {
            const struct ring_job moved = moved_entry(&seed, entry);

            journal.seed++;
            uses += moved.pipeline == handle && compare_with_general_path(&moved, open);
        }
    }
    open_pipeline_release(required(handle_remove(&resources.pipelines, handle)));
    return uses;
}

TEST(a_template_gives_the_same_job_as_the_general_path)
{
    static const char *const texts[] = {
        "stats",    "convert=rgb", "convert=gray,tensor",      "diff",
        "kernel=k", "summary",     "convert=gray,blur=3,stats"};

    for (size_t i = 0; i < COUNT(texts); i++)
        assert_in_range(count_template_uses(texts[i]), 200, UINT_MAX);
}

TEST(a_job_that_draws_from_a_seed_is_no_template)
{
    assert_int_equal(count_template_uses("random_flip"), 0);
}

TEST(a_freed_or_foreign_handle_finds_nothing)
{
    struct handle_table tables[2] = {0};
    uint64_t handles[3];
    uint64_t serial = 0;

    assert_int_equal(handle_add(&tables[0], &serial, &somewhere, &handles[0], &error), STATUS_OK);
    assert_int_equal(handle_add(&tables[1], &serial, &somewhere, &handles[1], &error), STATUS_OK);
    assert_null(handle_find(&tables[0], handles[1]));
    assert_ptr_equal(handle_remove(&tables[0], handles[0]), &somewhere);
    assert_null(handle_find(&tables[0], 0));
    assert_int_equal(handle_add(&tables[0], &serial, &somewhere, &handles[2], &error), STATUS_OK);
    assert_null(handle_find(&tables[0], handles[0]));
    assert_true(pipeline_handles[0] < UINT64_C(1000000000000000));
    for (int i = 0; i < 2; i++) {
        assert_non_null(handle_remove(&tables[i], handles[2 - i]));
        handle_table_clear(&tables[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accepted_jobs_stay_in_bounds),
        cmocka_unit_test(a_plan_for_any_length_changes_nothing),
        cmocka_unit_test(a_template_gives_the_same_job_as_the_general_path),
        cmocka_unit_test(a_job_that_draws_from_a_seed_is_no_template),
        cmocka_unit_test(a_freed_or_foreign_handle_finds_nothing),
    };

    return cmocka_run_group_tests(tests, set_up, NULL) != 0;
}
