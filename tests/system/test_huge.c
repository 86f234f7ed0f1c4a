/* Sizes, offsets and pitches past 32 bits. It needs about 9 GiB of memory. */
#include "tests/support/fixture.h"

#include <sys/sysinfo.h>

#define SIZE (4 * GIB + 1)

TEST(past_four_gibibytes)
{
    const struct cubatch_stats expected = {SIZE, 7, 9, 7 * SIZE + 2, 2};
    const struct shape column = shape_make(FORMAT_GRAY, 1, 2, 1);
    struct cubatch_result result;
    struct sysinfo info;

    assert_int_equal(sysinfo(&info), 0);
    if ((uint64_t)info.totalram * info.mem_unit < 14 * GIB ||
        test_daemon_number(&fixture_daemon, "memory", "budget") < 5.0 * GIB) {
        print_message("skipped: too little memory\n");
        exit(fixture_end(0) ? EXIT_FAILURE : EXIT_SKIPPED);
    }
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *bytes = memset(new_region(gpu, SIZE + 64), 7, SIZE);
    struct cubatch_job job = bytes_job(bytes, SIZE);

    bytes[SIZE - 1] = 9;
    assert_ok(cubatch_run(gpu, "stats", &job, &result));
    assert_memory_equal(&result.record.stats, &expected, sizeof expected);

    uint64_t bins[256];
    job.output = (struct cubatch_output){.data = bins, .size = sizeof bins};
    assert_ok(cubatch_run(gpu, "histogram", &job, NULL));
    assert_int_equal(bins[7], UINT64_C(4294967296));
    assert_int_equal(bins[9], 1);

    /* Two rows 4 GiB apart: read in place by convert, and packed by a copy for stats. */
    job = image_job(&column, bytes, bytes + SIZE, 6);
    job.input[0] = (struct cubatch_input){.data = bytes, .size = SIZE, .pitch = SIZE - 1};
    assert_ok(cubatch_run(gpu, "convert=rgb", &job, NULL));
    assert_memory_equal(bytes + SIZE, "\7\7\7\11\11\11", 6);
    assert_ok(cubatch_run(gpu, "stats", &job, &result));
    assert_stats_of(&result, (const uint8_t *)"\7\11", 2);

    /* An image of 2^32 - 1 pixels, whose middle one has to be found. */
    job = (struct cubatch_job){.format = CUBATCH_GRAY, .width = 65537, .height = 65535};
    job.input[0] = (struct cubatch_input){.data = bytes + 2, .size = SIZE - 2};
    job.output = (struct cubatch_output){.data = bytes + SIZE, .size = 1};
    bytes[2 + UINT64_C(65537) * 32767 + 32768] = 200;
    assert_ok(cubatch_run(gpu, "resize=1x1", &job, NULL));
    assert_int_equal(bytes[SIZE], 200);
    cubatch_close(gpu);
}

FIXTURE_MAIN(cmocka_unit_test(past_four_gibibytes))
