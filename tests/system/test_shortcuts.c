/* The fast paths give what the plain ones do. */
#include "kernels/backend/backend.h"
#include "tests/support/fixture.h"

#include <stdio.h>

#define ITEM_BYTES_MAX 16384U
#define POISON 0xA5

/* On the GPU, one kernel serves many of these rounds: it must see each round's bytes, and leave and
 * be replaced at any moment. */
TEST(small_jobs_on_memory_that_keeps_changing)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *bytes = new_region(gpu, ITEM_BYTES_MAX + 100);
    static struct cubatch_job jobs[300];
    static struct cubatch_result results[COUNT(jobs)];
    uint64_t seed = 1;

    for (unsigned round = 0; round < 10000; round++) {
        const unsigned count =
            round % 5 ? 1 : 1 + random_below(&seed, round % 35 ? 20 : COUNT(jobs));
        const uint32_t most = round % 50 ? round % 3 ? 300 : 40 : ITEM_BYTES_MAX + 30;

        random_fill_runs(&seed, bytes, most + 32);
        for (unsigned i = 0; i < count; i++)
            jobs[i] = bytes_job(bytes + random_below(&seed, 32), random_below(&seed, most));
        assert_ok(cubatch_run_many(gpu, "stats", jobs, count, results));
        for (unsigned i = 0; i < count; i++)
            assert_stats_of(&results[i], jobs[i].input[0].data, jobs[i].input[0].size);
        if (round % 500 == 0)
            assert_true(run_mixed_jobs(gpu, round, 2));
        if (round % 700 == 0)
            sleep_ms(2);
    }
    cubatch_close(gpu);
}

/* Runs an image from `at`, with padded rows, to `to`. */
static void check_image(cubatch *gpu, const char *text, const struct shape *in, uint8_t *at,
                        uint64_t padding, uint8_t *to, uint64_t *seed)
{
    uint8_t *packed = required(malloc(in->size));
    struct cubatch_job job = image_job(in, NULL, to, 0);
    struct shape out;

    random_fill(seed, packed, in->size);
    for (uint64_t i = 0, offset = 0; i < format_infos[in->format].planes; i++) {
        const struct plane plane = shape_plane(in, (unsigned)i);
        const uint64_t pitch = plane.row_bytes + padding;

        copy_rows(at, pitch, packed + offset, plane.row_bytes, plane);
        job.input[i] =
            (struct cubatch_input){.data = at, .size = plane_extent(plane, pitch), .pitch = pitch};
        offset += plane.rows * plane.row_bytes;
        at += plane.rows * pitch;
    }

    uint8_t *made = required(reference_run(text, in, packed, &out));
    const struct plane plane = shape_plane(&out, 0);
    job.output.pitch = plane.row_bytes + padding;
    job.output.size = plane_extent(plane, job.output.pitch);

    uint8_t *expected = required(malloc(job.output.size));
    memset(to, POISON, job.output.size);
    memset(expected, POISON, job.output.size);
    copy_rows(expected, job.output.pitch, made, plane.row_bytes, plane);
    assert_ok(cubatch_run(gpu, text, &job, NULL));
    if (memcmp(to, expected, job.output.size) != 0)
        fail_msg("%s is wrong on %s %ux%u", text, format_infos[in->format].name, in->width,
                 in->height);
    free(expected);
    free(made);
    free(packed);
}

/* Scratch still holds the frames before, so a row that is wrongly left out shows. */
TEST(a_resize_that_shrinks_gets_every_row_that_it_reads)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *memory = new_region(gpu, 8 * MIB);
    uint64_t seed = 2;

    for (unsigned round = 0; round < 140; round++) {
        const enum format format = (enum format)(FORMAT_GRAY + round % 7);
        const struct shape in =
            shape_make(format, 1024 + 32 * random_below(&seed, 40), 40 + random_below(&seed, 400),
                       format_infos[format].channels);
        char text[96];

        (void)snprintf(text, sizeof text, "%sresize=%ux%u:%s",
                       format >= FORMAT_NV12 || round % 2 ? "convert=bgr," : "",
                       1 + random_below(&seed, 300), 1 + random_below(&seed, in.height / 2),
                       round % 3 ? "linear" : "nearest");
        check_image(gpu, text, &in, memory + (round % 11 ? 0 : 8), (uint64_t)16 * (round % 4),
                    memory + 6 * MIB, &seed);
    }
    cubatch_close(gpu);
}

/* A large region is pinned in pieces. Each of these lies across a seam, at many alignments. */
TEST(jobs_across_the_seams_of_a_large_region)
{
    const struct shape in = shape_make(FORMAT_NV12, 640, 360, 3);
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *memory = new_region(gpu, 3 * PIN_BYTES + 5);
    uint8_t *seam = memory + PIN_BYTES;
    struct cubatch_result result;
    cubatch_buffer buffer = 0;
    uint64_t seed = 3;

    for (uint64_t i = 0; i < 60; i++) {
        /* Among these, the seam is at a row's start, at its end, in its padding and within it. */
        const uint64_t padding = i % 2 * 64;
        const uint64_t before = 100 * (640 + padding) + (uint64_t[]){0, 640, 672, 1, 320}[i % 5];

        check_image(gpu, i % 3 ? "convert=gray" : "convert=rgb,resize=700x90", &in, seam - before,
                    padding, seam + PIN_BYTES - before, &seed);
    }
    random_fill(&seed, memory, 2 * PIN_BYTES + 9);
    for (uint64_t size = 7; size < PIN_BYTES; size *= 9) {
        const struct cubatch_job job = bytes_job(seam - size / 2, size);

        assert_ok(cubatch_run(gpu, "stats", &job, &result));
        assert_stats_of(&result, seam - size / 2, size);
    }
    assert_ok(cubatch_buffer_alloc(gpu, MIB, &buffer));
    assert_ok(cubatch_buffer_upload(gpu, buffer, 0, seam - 77, MIB));
    assert_ok(cubatch_buffer_download(gpu, buffer, 0, seam + PIN_BYTES - 5, MIB));
    assert_memory_equal(seam - 77, seam + PIN_BYTES - 5, MIB);
    assert_int_equal(test_daemon_number(&fixture_daemon, "regions", "unpinned_bytes"), 0);
    cubatch_close(gpu);
}

TEST(every_priority_is_served)
{
    cubatch *gpu = connect_to(&fixture_daemon);

    for (int priority = 0; priority <= CUBATCH_HIGH_PRIORITY; priority++) {
        assert_ok(cubatch_set_priority(gpu, priority));
        assert_true(run_mixed_jobs(gpu, 4, 5));
    }
    assert_fails(cubatch_set_priority(gpu, 3), CUBATCH_BAD_REQUEST, "3 is not");
    assert_fails(cubatch_set_priority(gpu, -1), CUBATCH_BAD_REQUEST, "-1 is not");
    assert_fails(cubatch_set_priority(NULL, 0), CUBATCH_BAD_REQUEST, "NULL");
    cubatch_close(gpu);
}

FIXTURE_MAIN(cmocka_unit_test(small_jobs_on_memory_that_keeps_changing),
             cmocka_unit_test(a_resize_that_shrinks_gets_every_row_that_it_reads),
             cmocka_unit_test(jobs_across_the_seams_of_a_large_region),
             cmocka_unit_test(every_priority_is_served))
