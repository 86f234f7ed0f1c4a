/* Whatever a client writes in a ring entry, an accepted job stays inside its own regions. */
#include "daemon/worker/run/job.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#define REGION_BYTES 600U

static struct error error;
static struct resource_table resources;
static uint64_t pipeline_handles[7];
static uint64_t region_handles[5];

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

static int set_up(void **state)
{
    static const char *const texts[] = {
        "stats",    "convert=rgb",    "convert=gray,resize=3x2,tensor", "mul", "histogram",
        "kernel=k", "kernel=k:out=16"};
    struct open_pipeline *open = NULL;
    uint64_t serial = UINT64_MAX - 1;
    int failed = 0;

    (void)state;
    for (size_t i = 0; i < COUNT(texts); i++)
        failed |= open_pipeline_create(texts[i], 0, &open, &error) ||
                  handle_add(&resources.pipelines, &serial, open, &pipeline_handles[i], &error);
    for (size_t i = 0; i < COUNT(region_list); i++)
        failed |= handle_add(&resources.regions, &serial, &region_list[i], &region_handles[i],
                             &error) != STATUS_OK;
    return failed || handle_add(&resources.buffers, &serial, &buffer, &region_handles[4], &error);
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

/* Visits every byte that the job would touch, as its kernels and copies find them. */
static void check_places(const struct job *job)
{
    bool read[4][REGION_BYTES] = {0};

    for (unsigned i = 0; i < job->ref_count; i++) {
        const bool is_second = job->has_second && i == job->planes;
        const bool is_output = i >= job->planes && !is_second;
        const struct memory_ref *place = &job->refs[i];
        const struct plane plane =
            is_output ? shape_plane(&job->out, 0) : shape_plane(&job->in, is_second ? 0 : i);
        const uint64_t offset = place->offset - (place->region->is_slab ? buffer.offset : 0);
        const bool copied = is_second   ? job->scratch[SCRATCH_SECOND]
                            : is_output ? job->copy_out || job->out.format == FORMAT_HISTOGRAM
                                        : job->copy_in;

        assert_true(place->region->usable &&
                    (place->region->device || place->region->is_slab || copied));
        assert_true(copied || !job->has_second || place->offset % sizeof(float) == 0);
        assert_true(offset < REGION_BYTES && (plane.rows == 1 || place->pitch < REGION_BYTES));
        assert_true(plane.rows == 1 || place->pitch >= plane.row_bytes);
        for (uint64_t row = 0; row < plane.rows; row++) {
            for (uint64_t x = 0; x < plane.row_bytes; x++) {
                const uint64_t at = offset + row * place->pitch + x;

                assert_true(at < REGION_BYTES && !(is_output && read[place->region->identity][at]));
                read[place->region->identity][at % REGION_BYTES] |= !is_output;
            }
        }
    }
    assert_int_equal(job->planes, job->in.size ? format_infos[job->in.format].planes : 0);
    assert_int_equal(job->ref_count, job->planes + job->has_second + (job->out.size > 0));
    assert_true(!job->copy_in || job->scratch[0] >= job->in.size);
}

TEST(accepted_jobs_stay_in_bounds)
{
    unsigned outcomes[STATUS_QUOTA + 1] = {0};
    uint64_t seed = 1;

    for (int round = 0; round < 300000; round++) {
        const struct ring_job entry = random_entry(&seed);
        struct job job;
        const enum status status = job_prepare(&job, &entry, &resources, &error);

        outcomes[status]++;
        if (status == STATUS_OK)
            check_places(&job);
    }
    assert_true(outcomes[STATUS_OK] > 3000);
    for (int status = STATUS_BAD_SHAPE; status <= STATUS_BAD_HANDLE; status++)
        assert_true(outcomes[status] > 100);
}

/* Plain bytes, mostly as the short cut wants them. */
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

static void compare_with_the_short_cut(uint64_t pipeline)
{
    struct open_pipeline *open = required(handle_find(&resources.pipelines, pipeline));
    const uint64_t small_bytes = open->small_bytes;
    uint64_t seed = 2;
    unsigned taken = 0;

    assert_true(small_bytes >= REGION_BYTES);
    for (int round = 0; round < 100000; round++) {
        const struct ring_job entry = likely_entry(&seed, pipeline);
        struct job jobs[2];
        enum status statuses[2];

        memset(jobs, 0, sizeof jobs);
        for (int i = 0; i < 2; i++) {
            open->small_bytes = i ? small_bytes : 0;
            statuses[i] = job_prepare(&jobs[i], &entry, &resources, &error);
        }
        assert_int_equal(statuses[0], statuses[1]);
        if (statuses[0] == STATUS_OK && entry.format == FORMAT_BYTES) {
            assert_false(jobs[0].is_small);
            taken += jobs[1].is_small;
            jobs[1].is_small = false;
            assert_memory_equal(&jobs[0], &jobs[1], offsetof(struct job, copy_out) + 1);
            assert_memory_equal(jobs[0].scratch, jobs[1].scratch, sizeof jobs[0].scratch);
            assert_memory_equal(jobs[0].refs, jobs[1].refs,
                                jobs[0].ref_count * sizeof *jobs[0].refs);
            assert_true(jobs[0].in.size == jobs[1].in.size &&
                        jobs[0].out.size == jobs[1].out.size &&
                        jobs[0].out.format == jobs[1].out.format);
        }
    }
    assert_true(taken > 200);
}

TEST(the_short_cut_for_small_items_changes_nothing)
{
    compare_with_the_short_cut(pipeline_handles[0]);
    compare_with_the_short_cut(pipeline_handles[5]);
    compare_with_the_short_cut(pipeline_handles[6]);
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
        cmocka_unit_test(the_short_cut_for_small_items_changes_nothing),
        cmocka_unit_test(a_freed_or_foreign_handle_finds_nothing),
    };

    return cmocka_run_group_tests(tests, set_up, NULL) != 0;
}
