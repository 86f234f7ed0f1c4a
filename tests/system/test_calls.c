/* The blocking calls: results in every layout, and the errors of bad jobs. */
#include "kernels/steps/step.h"
#include "tests/support/fixture.h"

#include <stdio.h>

#define POISON 0xA5
#define DETECTOR "convert=rgb,resize=608x342,tensor"

static void run_ragged(cubatch *gpu, uint64_t *seed, const uint64_t *sizes, size_t count)
{
    struct cubatch_job *jobs = required(calloc(count, sizeof *jobs));
    struct cubatch_result *results = required(calloc(count, sizeof *results));
    uint64_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += sizes[i];
    uint8_t *bytes = required(malloc(total + 1));
    for (size_t i = 0, at = 0; i < count; at += sizes[i++]) {
        random_fill_runs(seed, bytes + at, sizes[i]);
        jobs[i] = bytes_job(bytes + at, sizes[i]);
        jobs[i].tag = ~i;
    }
    assert_ok(cubatch_run_many(gpu, "stats", jobs, count, results));
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(results[i].tag, ~i);
        assert_stats_of(&results[i], jobs[i].input[0].data, sizes[i]);
    }
    free(bytes);
    free(results);
    free(jobs);
}

TEST(ragged_arrays)
{
    static uint64_t sizes[5000];
    cubatch *gpu = connect_to(&fixture_daemon);
    uint64_t seed = 1;

    run_ragged(gpu, &seed, (const uint64_t[]){1, 0, 5, 4, 0}, 5);
    for (size_t i = 0; i < COUNT(sizes); i++)
        sizes[i] = i == 1500 ? 33 * MIB : random_below(&seed, i % 250 ? 3000 : 900000);
    run_ragged(gpu, &seed, sizes, 10);
    run_ragged(gpu, &seed, sizes + 10, 2);
    run_ragged(gpu, &seed, sizes + 12, 10);
    run_ragged(gpu, &seed, sizes, COUNT(sizes));
    assert_ok(cubatch_run_many(gpu, "stats", NULL, 0, NULL));
    cubatch_close(gpu);
}

TEST(runs_end_with_their_item)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *fives = memset(new_region(gpu, 3), 5, 3);
    const struct cubatch_job jobs[] = {bytes_job(fives, 2), bytes_job(fives + 2, 1)};
    struct cubatch_result results[2];

    assert_ok(cubatch_run_many(gpu, "stats", jobs, 2, results));
    assert_int_equal(results[0].record.stats.runs, 1);
    assert_int_equal(results[1].record.stats.runs, 1);
    cubatch_close(gpu);
}

/* Lays the input out from `memory`, whole or plane by plane. Returns the end. */
static uint8_t *scatter(uint64_t *seed, const struct shape *in, uint8_t *packed, uint8_t *memory,
                        struct cubatch_job *job)
{
    const struct format_info *info = &format_infos[in->format];
    const struct value source = value_packed(in, packed);
    const bool separate = random_below(seed, 2);
    const uint64_t pitch = source.pitches[0] + (random_below(seed, 3) ? random_below(seed, 70) : 0);

    memory += random_below(seed, 18);
    job->input[0] = (struct cubatch_input){.data = memory, .pitch = pitch};
    for (unsigned i = 0; i < info->planes; i++) {
        const struct plane plane = shape_plane(in, i);
        const bool halved = i && info->planes == 3 && info->chroma_shift_x;
        uint64_t own_pitch = max_u64(halved ? (pitch + 1) / 2 : pitch, plane.row_bytes);

        if (separate) {
            memory += random_below(seed, 300);
            own_pitch = plane.row_bytes + random_below(seed, 9);
            job->input[i] = (struct cubatch_input){
                .data = memory, .size = plane_extent(plane, own_pitch), .pitch = own_pitch};
        } else {
            job->input[0].size = (uint64_t)(memory - (const uint8_t *)job->input[0].data) +
                                 plane_extent(plane, own_pitch);
        }
        copy_rows(memory, own_pitch, source.planes[i], plane.row_bytes, plane);
        memory += own_pitch * plane.rows;
    }
    return memory;
}

static void random_pipeline(uint64_t *seed, struct shape shape, const uint8_t *packed, char *text,
                            size_t size)
{
    const struct shape in = shape;
    size_t length = 0;

    for (uint32_t steps = random_below(seed, 5); steps && shape.format < FORMAT_TENSOR_F32;
         steps--) {
        random_step(seed, &shape, 200, text + length, size - length);
        free(required(reference_run(text, &in, packed, &shape)));
        length = strlen(text);
        text[length++] = ',';
    }
    if (length == 0 || random_below(seed, 6) == 0)
        (void)snprintf(text + length, size - length, "stats");
    else
        text[length - 1] = '\0';
}

static void check_layout(cubatch *gpu, uint64_t *seed, uint8_t *memory, uint8_t *mirror,
                         uint64_t size)
{
    const struct shape in = random_image(seed, 200);
    uint8_t *packed = required(malloc(in.size));
    struct cubatch_job job = image_job(&in, NULL, NULL, 0);
    struct cubatch_result result;
    struct cubatch_shape described;
    struct shape out;
    char text[512];

    random_fill(seed, packed, in.size);
    random_pipeline(seed, in, packed, text, sizeof text);
    uint8_t *expected = required(reference_run(text, &in, packed, &out));
    memset(memory, POISON, size);
    uint8_t *output = scatter(seed, &in, packed, memory, &job) + random_below(seed, 18);
    memcpy(mirror, memory, size);
    if (out.format != FORMAT_STATS) {
        const struct plane plane = shape_plane(&out, 0);
        const uint64_t padding = random_below(seed, 2) ? random_below(seed, 20) : 0;
        const uint64_t pitch = out.width ? plane.row_bytes + padding : 0;

        job.output = (struct cubatch_output){
            .data = output, .size = plane_extent(plane, pitch), .pitch = pitch};
        copy_rows(mirror + (output - memory), pitch, expected, plane.row_bytes, plane);
    }

    assert_ok(cubatch_run(gpu, text, &job, &result));
    if (memcmp(memory, mirror, size) != 0 ||
        (out.format == FORMAT_STATS &&
         memcmp(&result.record.stats, expected, sizeof result.record.stats) != 0))
        fail_msg("%s is wrong on %s %ux%u", text, format_infos[in.format].name, in.width,
                 in.height);
    assert_ok(cubatch_describe(gpu, text, &job, &described));
    assert_memory_equal(&described, &result.shape, sizeof described);
    assert_int_equal(described.size, out.size);
    free(expected);
    free(packed);
}

TEST(any_pipeline_in_any_layout)
{
    const uint64_t size = 768 * KIB;
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *memories[] = {new_region(gpu, size), required(malloc(size))};
    uint8_t *mirror = required(malloc(size));
    uint64_t seed = 2;

    for (int round = 0; round < 600; round++)
        check_layout(gpu, &seed, memories[round % 2], mirror, size);
    free(mirror);
    free(memories[1]);
    cubatch_close(gpu);
}

TEST(a_decoder_surface_equals_the_packed_frame)
{
    const struct shape in = shape_make(FORMAT_NV12, 1920, 1080, 3);
    const uint64_t pitch = 2048;
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *packed = required(malloc(in.size));
    uint8_t *surface = memset(new_region(gpu, pitch * 1632), 0xFF, pitch * 1632);
    uint8_t *chroma = surface + pitch * 1088;
    uint64_t seed = 3;
    struct cubatch_result result;
    struct shape out;

    random_fill(&seed, packed, in.size);
    copy_rows(surface, pitch, packed, 1920, shape_plane(&in, 0));
    copy_rows(chroma, pitch, value_packed(&in, packed).planes[1], 1920, shape_plane(&in, 1));
    uint8_t *expected = required(reference_run(DETECTOR, &in, packed, &out));
    struct cubatch_job job = image_job(&in, NULL, new_region(gpu, out.size), out.size);

    job.input[0] = (struct cubatch_input){.data = surface, .size = pitch * 1088, .pitch = pitch};
    job.input[1] = (struct cubatch_input){.data = chroma, .size = pitch * 544, .pitch = pitch};
    assert_ok(cubatch_run(gpu, DETECTOR, &job, NULL));
    assert_true(memcmp(job.output.data, expected, out.size) == 0);
    assert_ok(cubatch_run(gpu, "stats", &job, &result));
    assert_stats_of(&result, packed, in.size);
    free(expected);
    free(packed);
    cubatch_close(gpu);
}

TEST(a_window_sees_nothing_around_it)
{
    const struct shape window = shape_make(FORMAT_GRAY, 10, 10, 1);
    const struct cubatch_stats expected = {.count = 100, .min = 7, .max = 7, .sum = 700, .runs = 1};
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *memory = new_region(gpu, 1024);
    struct cubatch_result result;

    for (size_t offset = 0; offset <= 17; offset++) {
        struct cubatch_job job = image_job(&window, memory + offset, NULL, 0);

        memset(memory, 255, 1024);
        for (size_t row = 0; row < 10; row++)
            memset(memory + offset + row * 37, 7, 10);
        job.input[0].pitch = 37;
        job.input[0].size = 1024 - offset;
        assert_ok(cubatch_run(gpu, "stats", &job, &result));
        assert_memory_equal(&result.record.stats, &expected, sizeof expected);
    }
    cubatch_close(gpu);
}

TEST(one_short_frame_is_exactly_one_error)
{
    const struct shape in = shape_make(FORMAT_I420, 19, 19, 3);
    static uint8_t frames[32][561];
    static uint8_t outputs[32][361];
    struct cubatch_job jobs[32];
    struct cubatch_result results[32];
    cubatch *gpu = connect_to(&fixture_daemon);
    uint64_t seed = 4;

    for (int i = 0; i < 32; i++) {
        random_fill(&seed, frames[i], sizeof frames[i]);
        jobs[i] = image_job(&in, frames[i], outputs[i], sizeof outputs[i]);
    }
    jobs[12].input[0].size--;
    assert_fails(cubatch_run_many(gpu, "convert=gray", jobs, 32, results), CUBATCH_BAD_SHAPE,
                 "job 12");
    assert_contains(results[12].message, "560 of 561 bytes");
    for (int i = 0; i < 32; i++) {
        assert_int_equal(results[i].status, i == 12 ? CUBATCH_BAD_SHAPE : CUBATCH_OK);
        assert_int_equal(memcmp(outputs[i], frames[i], sizeof outputs[i]) == 0, i != 12);
    }
    cubatch_close(gpu);
}

TEST(bad_jobs_name_their_cause)
{
    const struct shape gray = shape_make(FORMAT_GRAY, 8, 8, 1);
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *region = new_region(gpu, 4096);
    uint8_t ordinary[256] = {0};
    const struct cubatch_job good = image_job(&gray, region, region + 64, 192);
    struct cubatch_job job;

#define assert_refused(change, text, status, part)                                                 \
    (job = good, change, assert_fails(cubatch_run(gpu, text, &job, NULL), CUBATCH_##status, part))
    assert_refused((void)0, "convert=rgb,sharpen", BAD_PIPELINE, "unknown step \"sharpen\"");
    assert_refused((void)0, NULL, BAD_REQUEST, "no pipeline");
    assert_refused(job.input[0].data = region + 4090, "stats", BAD_RANGE, "outside its region");
    assert_refused(job.output.size = 4096, "convert=rgb", BAD_RANGE, "output is outside");
    assert_refused(job.output.size = 191, "convert=rgb", BAD_SHAPE, "191 of 192 bytes");
    assert_refused(job.output = (struct cubatch_output){0}, "convert=rgb", BAD_SHAPE, "no output");
    assert_refused(job.output.data = region + 63, "convert=rgb", OVERLAP, "overlaps");
    assert_refused(job = image_job(&gray, ordinary, ordinary + 63, 192), "convert=rgb", OVERLAP,
                   "overlaps");
    assert_refused(job.input[0].pitch = 7, "stats", BAD_SHAPE, "less than a row");
    assert_refused(job.input[0].pitch = UINT64_MAX, "stats", BAD_RANGE, "pitch");
    assert_refused(job.output.pitch = UINT64_MAX, "convert=rgb", BAD_SHAPE, "too short");
    assert_refused(job.input[0].data = NULL, "stats", BAD_REQUEST, "NULL");
    assert_refused(job = bytes_job(ordinary, UINT64_MAX), "stats", BAD_RANGE,
                   "larger than any memory");
    assert_refused(job.input[1] = job.input[0], "stats", BAD_SHAPE, "2 planes, but gray has 1");
    assert_refused(job.format = CUBATCH_NV12, "resize=4x4", BAD_SHAPE, "convert=rgb");
    assert_refused(job.format = CUBATCH_BYTES, "stats", BAD_SHAPE, "no width or height");
    assert_refused(job.format = CUBATCH_STATS, "stats", BAD_SHAPE, "outputs only");
    assert_refused(job.format = 256 + CUBATCH_GRAY, "stats", BAD_SHAPE, "no format 257");
    assert_refused(job.matrix = 3, "stats", BAD_SHAPE, "matrix");
    assert_refused(job.width = 0, "stats", BAD_SHAPE, "0x8");
    assert_refused(job.reserved[7] = 1, "stats", BAD_REQUEST, "reserved");
    assert_fails(cubatch_run(NULL, "stats", &good, NULL), CUBATCH_BAD_REQUEST, "NULL");
    assert_ok(cubatch_run(gpu, "convert=rgb", &good, NULL));
    cubatch_close(gpu);
}

TEST(texts_past_the_handle_limit_still_run)
{
    const struct shape dot = shape_make(FORMAT_GRAY, 1, 1, 1);
    const struct cubatch_job job = image_job(&dot, "\3", NULL, 0);
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_result result;
    char text[64];

    for (unsigned width = 1; width <= HANDLES_MAX + 10; width++) {
        (void)snprintf(text, sizeof text, "resize=%ux1,stats", width);
        assert_ok(cubatch_run(gpu, text, &job, &result));
        assert_int_equal(result.record.stats.sum, 3 * width);
    }
    cubatch_close(gpu);
}

/* Programs are compiled against these. */
TEST(the_public_structs_keep_their_layout)
{
    assert_int_equal(sizeof(struct cubatch_job), 320);
    assert_int_equal(offsetof(struct cubatch_job, format), 16);
    assert_int_equal(offsetof(struct cubatch_job, input), 40);
    assert_int_equal(offsetof(struct cubatch_job, second), 160);
    assert_int_equal(offsetof(struct cubatch_job, output), 200);
    assert_int_equal(sizeof(struct cubatch_capacity), 128);
    assert_int_equal(sizeof(struct cubatch_result), 384);
    assert_int_equal(offsetof(struct cubatch_result, shape), 16);
    assert_int_equal(offsetof(struct cubatch_result, record), 40);
    assert_int_equal(offsetof(struct cubatch_result, message), 128);
}

FIXTURE_MAIN(cmocka_unit_test(ragged_arrays), cmocka_unit_test(runs_end_with_their_item),
             cmocka_unit_test(any_pipeline_in_any_layout),
             cmocka_unit_test(a_decoder_surface_equals_the_packed_frame),
             cmocka_unit_test(a_window_sees_nothing_around_it),
             cmocka_unit_test(one_short_frame_is_exactly_one_error),
             cmocka_unit_test(bad_jobs_name_their_cause),
             cmocka_unit_test(texts_past_the_handle_limit_still_run),
             cmocka_unit_test(the_public_structs_keep_their_layout))
