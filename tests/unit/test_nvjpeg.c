/* Drives the nvJPEG engine directly, with the hardware decoder and with CUDA. On the CPU backend it
 * is linked with support/fake_nvjpeg.c. */
#include "kernels/diagnosis/open_backend.h"
#include "kernels/engines/nvjpeg/nvjpeg.h"
#include "proto/bounds.h"
#include "tests/support/check.h"
#include "tests/support/daemon.h"
#include "tests/support/jpeg_batch.h"
#include "tests/support/random.h"

#include <pthread.h>

static struct backend *backend;
static struct engine *engine;
static enum decoder asked;
static struct engine_batch batch;
static struct jpeg_outcome outcomes[ENGINE_ITEMS_MAX];
static struct test_jpeg files[ENGINE_ITEMS_MAX];

static void run(uint32_t count, uint64_t allowed_bytes)
{
    batch.count = count;
    batch.allowed_bytes = allowed_bytes;
    jpeg_batch_run(backend, engine, 0, &batch, files, outcomes);
    assert_in_range(batch.held_bytes, 0, allowed_bytes);
    for (uint32_t i = 0; i < count; i++)
        assert_true(outcomes[i].kept_guards);
}

static void check_item(const struct engine_item *item, const struct jpeg_outcome *outcome)
{
    if (item->error.status)
        fail_msg("%ux%u: %s", item->header.width, item->header.height, item->error.message);
    assert_true(item->decoder == DECODER_CUDA || item->decoder == asked);
    assert_false(outcome->is_damaged);
    assert_in_range(outcome->worst_difference, 0, item->decoder == DECODER_HARDWARE ? 1 : 4);
}

static void check_decoded(uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++)
        check_item(&batch.items[i], &outcomes[i]);
}

static void check_passed_on(uint32_t index, const char *cause)
{
    assert_int_equal(batch.items[index].error.status, STATUS_UNSUPPORTED);
    assert_contains(batch.items[index].error.message, cause);
}

/* The CUDA path reads Huffman codes on the GPU only in large batches, so both sizes run. */
static void check_all_decode(uint32_t count)
{
    for (unsigned pass = 0; pass < 3; pass++) {
        batch.trusts_files = pass == 1;
        run(pass ? count : 3, engine->wanted_bytes);
        check_decoded(0, batch.count);
    }
    test_jpeg_free(files, count);
}

TEST(sizes_and_subsamplings)
{
    static const uint32_t sizes[][2] = {{5, 1},   {6, 3},   {7, 9},     {8, 8},
                                        {16, 16}, {17, 17}, {18, 34},   {333, 251},
                                        {640, 1}, {5, 640}, {16383, 9}, {9, 16383}};
    static const int samplings[] = {0x11, 0x21, 0x12, 0x22, 0x22};
    uint32_t count = 0;

    for (size_t i = 0; i < COUNT(sizes); i++)
        for (size_t j = 0; j < COUNT(samplings); j++, count++)
            files[count] = TEST_JPEG(sizes[i][0], sizes[i][1], .sampling = samplings[j],
                                     .is_gray = j == 4, .seed = count);
    check_all_decode(count);
}

TEST(orientations)
{
    for (unsigned i = 0; i < 32; i++)
        files[i] = TEST_JPEG(i & 16 ? 333 : 64, i & 16 ? 251 : 31, .orientation = i % 8 + 1,
                             .is_gray = i & 8, .seed = i);
    check_all_decode(32);
}

TEST(tables_restarts_and_trailing_bytes)
{
    static const unsigned intervals[] = {0, 1, 7, 60000};

    for (unsigned i = 0; i < ENGINE_ITEMS_MAX; i++) {
        files[i] = TEST_JPEG(200, 150, .restart_interval = intervals[i % 4],
                             .has_own_tables = i & 4, .quality = 100 - (int)i, .seed = i);
        if (i & 8) {
            memcpy(files[i].bytes + files[i].size, files[0].bytes, TEST_JPEG_SPARE);
            files[i].size += TEST_JPEG_SPARE;
        }
    }
    check_all_decode(ENGINE_ITEMS_MAX);
}

TEST(other_files_are_passed_on_alone)
{
    for (unsigned i = 0; i < 9; i++)
        files[i] =
            TEST_JPEG(160, 120, .sampling = i == 1 ? 0x41 : 0, .is_progressive = i == 2, .seed = i);
    files[3].size /= 2;
    /* The client has changed these files since their headers were read. */
    files[4].header.height = 60;
    files[5].header.channels = 1;
    atomic_store(&batch.items[6].must_stop, true);
    run(9, engine->wanted_bytes);
    atomic_store(&batch.items[6].must_stop, false);
    check_decoded(0, 1);
    check_passed_on(1, "subsampling");
    check_passed_on(2, "unusual segment");
    check_passed_on(3, "cut short");
    check_passed_on(4, "header");
    check_passed_on(5, "header");
    assert_int_equal(batch.items[6].error.status, STATUS_CANCELLED);
    check_decoded(7, 9);
    test_jpeg_free(files, 9);
}

/* None of these can be seen from the markers. Only the first is sure to stop the hardware. */
enum damage {
    ENDS_EARLY,
    INVALID_CODES,
    HOLE_BETWEEN_RESTARTS,
    GARBAGE,
    DAMAGES
};

static struct test_jpeg make_damaged(enum damage damage, uint32_t width, uint64_t seed)
{
    struct test_jpeg file =
        TEST_JPEG(width, 120, .restart_interval = damage == HOLE_BETWEEN_RESTARTS ? 10 : 0,
                  .has_own_tables = seed / 12 % 2, .seed = seed);
    uint8_t *end = file.bytes + file.size;
    uint8_t *at = damage == HOLE_BETWEEN_RESTARTS ? test_jpeg_marker(&file, 0xD2) + 2
                                                  : file.bytes + file.size / 2;
    uint8_t *rest = damage == ENDS_EARLY ? end - 2 : at + 400;

    at -= at[-1] == 0xFF;
    rest += rest[-1] == 0xFF && rest[0] == 0;
    if (damage == ENDS_EARLY || damage == HOLE_BETWEEN_RESTARTS) {
        memmove(at, rest, (size_t)(end - rest));
        file.size -= (uint64_t)(rest - at);
        return file;
    }
    for (ptrdiff_t i = 0; i < rest - at; i++)
        at[i] = damage == GARBAGE ? (uint8_t)random_below(&seed, 0xFF)
                                  : (i % 2 || at + i + 1 == rest ? 0 : 0xFF);
    return file;
}

static enum damage damage_of(uint32_t index)
{
    return (enum damage)(index / 3 % DAMAGES);
}

static void check_damaged(uint32_t index, const uint64_t *earlier_checksum)
{
    const struct engine_item *item = &batch.items[index];

    if (earlier_checksum && outcomes[index].checksum != *earlier_checksum)
        fail_msg("file %u, with damage %d, depends on other pictures", index, damage_of(index));
    if (item->error.status)
        check_passed_on(index, "");
    else if (item->decoder == DECODER_HARDWARE && damage_of(index) == ENDS_EARLY)
        fail_msg("file %u ends early, and was decoded", index);
}

/* Every third file is damaged. It runs twice among other pictures, and must come out the same. */
static void check_damage(uint32_t count)
{
    uint64_t checksums[ENGINE_ITEMS_MAX] = {0};

    batch.trusts_files = false;
    for (unsigned pass = 0; pass < 4; pass++) {
        for (uint32_t i = 0; i < count; i++) {
            const uint32_t width = 160 + i * 5 % 7 * 24;

            files[i] = pass % 2 && i % 3 == 0 ? make_damaged(damage_of(i), width, i)
                                              : TEST_JPEG(width, 120, .seed = 100 * (pass + 1) + i);
        }
        run(count, engine->wanted_bytes);
        for (uint32_t i = 0; i < count; i++) {
            if (pass % 2 && i % 3 == 0)
                check_damaged(i, pass == 3 ? &checksums[i] : NULL);
            else
                check_decoded(i, i + 1);
            if (pass == 1)
                checksums[i] = outcomes[i].checksum;
        }
        test_jpeg_free(files, count);
    }
}

TEST(damage_spoils_no_other_file_and_shows_no_other_picture)
{
    check_damage(11);
    check_damage(ENGINE_ITEMS_MAX);
}

/* The scan keeps between an eighth and three quarters of its bytes, and may end in garbage. */
static struct test_jpeg make_short(uint64_t seed, bool has_garbage)
{
    static const int samplings[] = {0x11, 0x21, 0x12, 0x22};
    const struct jpeg_recipe recipe = {.width = 64 + random_below(&seed, 100),
                                       .height = 64 + random_below(&seed, 100),
                                       .is_gray = !random_below(&seed, 5),
                                       .has_own_tables = !random_below(&seed, 4),
                                       .sampling = samplings[random_below(&seed, 4)],
                                       .quality = 40 + (int)random_below(&seed, 61),
                                       .seed = seed};
    struct test_jpeg file = test_jpeg_make(recipe);
    uint8_t *scan = test_jpeg_marker(&file, 0xDA) + 14;
    const uint32_t eighth = (uint32_t)(file.bytes + file.size - scan) / 8;
    uint8_t *end = scan + eighth + random_below(&seed, 5 * eighth);

    for (uint8_t *at = end - eighth; has_garbage && at < end; at++)
        *at = at[-1] == 0xFF                    ? 0
              : (uint8_t)random_below(&seed, 8) ? (uint8_t)random_next(&seed)
                                                : 0xFF;
    end -= end[-1] == 0xFF;
    end[0] = 0xFF;
    end[1] = 0xD9;
    file.size = (uint64_t)(end + 2 - file.bytes);
    return file;
}

/* Fills the slots with pictures that depend on the seed. */
static void decode_others(uint64_t seed)
{
    for (uint32_t i = 0; i < 14; i++)
        files[i] = TEST_JPEG(170, 170, .is_gray = i < 7, .seed = seed + i);
    run(14, engine->wanted_bytes);
    check_decoded(0, 14);
    test_jpeg_free(files, 14);
}

/* Garbage can drive the rest of a picture to black or white, where padding does not show. */
TEST(a_short_scan_is_noticed_and_never_shows_an_earlier_picture)
{
    batch.trusts_files = false;
    for (unsigned round = 0;
         round < (backend->info.backend == BACKEND_CUDA ? 8 : 2) && asked == DECODER_HARDWARE;
         round++) {
        uint64_t checksums[ENGINE_ITEMS_MAX];
        const bool has_garbage = round % 2;
        unsigned unnoticed = 0;

        for (unsigned pass = 0; pass < 2; pass++) {
            decode_others(UINT64_C(100) * pass);
            for (uint32_t i = 0; i < ENGINE_ITEMS_MAX; i++)
                files[i] = make_short(round * ENGINE_ITEMS_MAX + i, has_garbage);
            run(ENGINE_ITEMS_MAX, engine->wanted_bytes);
            for (uint32_t i = 0; i < ENGINE_ITEMS_MAX; i++) {
                const struct engine_item *item = &batch.items[i];

                if (pass && outcomes[i].checksum != checksums[i])
                    fail_msg("file %u of round %u depends on other pictures", i, round);
                checksums[i] = outcomes[i].checksum;
                unnoticed += pass && !item->error.status && item->decoder == DECODER_HARDWARE;
            }
            test_jpeg_free(files, ENGINE_ITEMS_MAX);
        }
        assert_true(has_garbage || unnoticed == 0);
    }
}

TEST(a_lane_keeps_within_its_allowance)
{
    for (unsigned i = 0; i < 24; i++)
        files[i] = TEST_JPEG(i == 20 ? 3000 : 400, i == 20 ? 2000 : 300,
                             .orientation = i % 2 ? 1 : 6, .seed = i);
    run(24, engine->wanted_bytes);
    check_decoded(0, 24);
    assert_true(batch.held_bytes > 32 * MIB);

    run(24, 32 * MIB);
    check_decoded(0, 20);
    check_passed_on(20, "memory");
    check_decoded(21, 24);

    run(2, MIB);
    check_passed_on(0, "memory");
    check_passed_on(1, "memory");

    run(2, engine->wanted_bytes);
    check_decoded(0, 2);
    run(0, 0);
    test_jpeg_free(files, 24);
}

TEST(a_lane_can_start_before_it_has_files)
{
    run(0, 0);
    files[0] = TEST_JPEG(400, 300, .seed = 1);
    if (engine->start_ns) {
        run(0, MIB);
        assert_int_equal(batch.start_error.status, STATUS_NO_MEMORY);
        assert_int_equal(batch.held_bytes, 0);

        run(0, engine->wanted_bytes);
        assert_int_equal(batch.start_error.status, STATUS_OK);
        assert_true(batch.held_bytes > 0);
    }
    run(1, engine->wanted_bytes);
    check_decoded(0, 1);
    assert_int_equal(batch.items[0].decoder == DECODER_HARDWARE, engine->start_ns != 0);
    test_jpeg_free(files, 1);
}

/* On the hardware, the large picture leaves no room for the buffers of a second file. */
TEST(buffers_that_are_in_the_way_are_replaced)
{
    files[0] = TEST_JPEG(4000, 2000, .quality = 10);
    for (unsigned i = 1; i < 3; i++)
        files[i] = TEST_JPEG(8, 8, .seed = i);
    run(0, 0);
    run(1, 32 * MIB);
    test_jpeg_free(files, 1);
    files[0] = TEST_JPEG(8, 8, .seed = 0);
    if (batch.items[0].decoder == DECODER_HARDWARE) {
        const uint64_t large_bytes = batch.held_bytes;

        check_decoded(0, 1);
        for (unsigned i = 0; i < 300 && batch.held_bytes == large_bytes; i++) {
            run(3, 32 * MIB);
            check_decoded(0, 3);
        }
        assert_true(batch.held_bytes < large_bytes);
    } else {
        check_passed_on(0, "memory");
    }
    test_jpeg_free(files, 3);
}

struct runner {
    pthread_t thread;
    unsigned lane;
    struct engine_batch batch;
    struct jpeg_outcome outcomes[ENGINE_ITEMS_MAX];
};

static void *run_lane(void *argument)
{
    struct runner *runner = argument;

    for (unsigned i = 0; i < 3; i++)
        jpeg_batch_run(backend, engine, runner->lane, &runner->batch,
                       files + 8 * (size_t)runner->lane, runner->outcomes);
    return NULL;
}

TEST(lanes_run_at_the_same_time)
{
    static struct runner runners[2];

    for (unsigned i = 0; i < 40; i++)
        files[i] = TEST_JPEG(100 + 7 * i, 200 - i, .orientation = i % 8 + 1, .seed = i);
    assert_int_equal(engine->lane_count, COUNT(runners));
    for (unsigned i = 0; i < COUNT(runners); i++) {
        runners[i].lane = i;
        runners[i].batch.count = 32;
        runners[i].batch.allowed_bytes = engine->wanted_bytes;
        assert_int_equal(pthread_create(&runners[i].thread, NULL, run_lane, &runners[i]), 0);
    }
    for (unsigned i = 0; i < COUNT(runners); i++)
        assert_int_equal(pthread_join(runners[i].thread, NULL), 0);
    for (unsigned i = 0; i < COUNT(runners); i++)
        for (unsigned j = 0; j < 32; j++)
            check_item(&runners[i].batch.items[j], &runners[i].outcomes[j]);
    test_jpeg_free(files, 40);
}

static struct engine open_with(unsigned core_count, unsigned work_queues)
{
    const struct engine_settings settings = {asked, core_count, work_queues};
    struct engine *opened = NULL;
    struct error error;

    assert_int_equal(nvjpeg_engine.open(backend, &settings, &opened, &error), STATUS_OK);

    const struct engine copy = *opened;
    nvjpeg_engine.close(opened);
    return copy;
}

static void test_more_work_queues_give_the_hardware_more_lanes(void **state)
{
    const struct engine usual = open_with(16, WORK_QUEUES_MIN);
    const struct engine wide = open_with(16, WORK_QUEUES_MAX);
    const bool uses_hardware = usual.lane_count == 6;

    (void)state;
    assert_int_equal(wide.lane_count, uses_hardware ? 10 : usual.lane_count);
    assert_int_equal(wide.batch_items < usual.batch_items, uses_hardware);
    assert_int_equal(open_with(2, WORK_QUEUES_MAX).lane_count, 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_subsamplings),
        cmocka_unit_test(orientations),
        cmocka_unit_test(tables_restarts_and_trailing_bytes),
        cmocka_unit_test(other_files_are_passed_on_alone),
        cmocka_unit_test(damage_spoils_no_other_file_and_shows_no_other_picture),
        cmocka_unit_test(a_short_scan_is_noticed_and_never_shows_an_earlier_picture),
        cmocka_unit_test(a_lane_keeps_within_its_allowance),
        cmocka_unit_test(a_lane_can_start_before_it_has_files),
        cmocka_unit_test(buffers_that_are_in_the_way_are_replaced),
        cmocka_unit_test(lanes_run_at_the_same_time),
        cmocka_unit_test(test_more_work_queues_give_the_hardware_more_lanes),
    };
    static const struct {
        const char *name;
        struct engine_settings settings;
    } groups[] = {{"hardware", {DECODER_HARDWARE, 4, WORK_QUEUES_MIN}},
                  {"hardware with every work queue", {DECODER_HARDWARE, 4, WORK_QUEUES_MAX}},
                  {"cuda", {DECODER_CUDA, 4, WORK_QUEUES_MIN}}};
    const char *name = argc > 1 ? argv[1] : "cpu";
    struct nvjpeg_version version;
    struct error error;
    int failures = 0;

    if (backend_is_missing(name))
        return EXIT_SKIPPED;
    if (nvjpeg_find(&version, &error)) {
        print_message("skipped: %s\n", error.message);
        return EXIT_SKIPPED;
    }
    if (backend_open(strcmp(name, "cuda") == 0 ? BACKEND_CUDA : BACKEND_CPU, 0, "", &backend,
                     &error)) {
        print_error("%s\n", error.message);
        return EXIT_FAILURE;
    }
    for (unsigned i = 0; i < COUNT(groups); i++) {
        asked = groups[i].settings.jpeg_decoder;
        if (nvjpeg_engine.open(backend, &groups[i].settings, &engine, &error)) {
            print_error("%s\n", error.message);
            return EXIT_FAILURE;
        }
        failures += cmocka_run_group_tests_name(groups[i].name, tests, NULL, NULL);
        nvjpeg_engine.close(engine);
    }
    backend->calls->close(backend);
    return failures != 0;
}
