/* The engine that decodes on the CPU. tests/system/test_images.py checks its pixels. */
#include "kernels/engines/engine.h"
#include "kernels/engines/image/codec.h"
#include "kernels/engines/image/libraries.h"
#include "kernels/engines/image/upright.h"
#include "tests/support/check.h"
#include "tests/support/random.h"
#include "tests/support/tiny_images.h"
#include "tests/support/wrap.h"

#include <pthread.h>

#define UNTOUCHED 0xee

/* One batch with a file of each format. */
struct lane {
    struct engine *engine;
    unsigned index;
    struct engine_batch batch;
    uint8_t out[IMAGE_FORMATS][32];
};

static struct backend cpu = {.info.backend = BACKEND_CPU};
static const char *substitute; /* If it is set, this is opened in place of any library. */
static unsigned uploads;
static bool upload_fails;

WRAPPED(void *, dlopen, const char *name, int flags)
{
    return __real_dlopen(substitute ? substitute : name, flags);
}

static enum status upload(struct backend *backend, uint8_t *to, const uint8_t *from, uint64_t size,
                          struct error *error)
{
    (void)backend;
    if (upload_fails)
        return failure(error, STATUS_DEVICE, "the copy failed");
    assert_int_equal(*to, UNTOUCHED);
    memcpy(to, from, size);
    uploads++;
    return STATUS_OK;
}

static void need_libraries(void)
{
    const char *name;
    struct error error;

    for (unsigned format = 0; format < IMAGE_FORMATS; format++)
        if (image_library_check(format, &name, &error))
            skip_because(error.message);
}

static struct engine *open_on(struct backend *backend, unsigned cores)
{
    struct engine *engine = NULL;
    struct error error;

    assert_int_equal(
        image_engine.open(backend, &(struct engine_settings){.core_count = cores}, &engine, &error),
        STATUS_OK);
    return required(engine);
}

static struct lane *fill(struct engine *engine, unsigned index)
{
    static struct lane lanes[ENGINE_LANES_MAX];
    struct lane *lane = &lanes[index];

    *lane = (struct lane){engine, index, .batch = {.count = IMAGE_FORMATS, .held_bytes = 1}};
    memset(lane->out, UNTOUCHED, sizeof lane->out);
    for (unsigned i = 0; i < IMAGE_FORMATS; i++) {
        struct engine_item *item = &lane->batch.items[i];

        item->file = tiny_images[i].file;
        item->file_bytes = tiny_images[i].size;
        item->out = lane->out[i];
        assert_int_equal(
            image_header_read(&item->header, item->file, item->file_bytes, &item->error),
            STATUS_OK);
        item->error.status = STATUS_SYSTEM;
    }
    return lane;
}

static void *run(void *argument)
{
    struct lane *lane = argument;

    image_engine.run(lane->engine, lane->index, &lane->batch);
    return lane;
}

static void assert_decoded(const struct lane *lane, unsigned format)
{
    assert_int_equal(lane->batch.items[format].error.status, STATUS_OK);
    assert_int_equal(lane->batch.items[format].decoder, DECODER_CPU);
    assert_int_equal(lane->batch.held_bytes, 0);
    for (unsigned i = 0; i < sizeof lane->out[0]; i++)
        assert_int_equal(lane->out[format][i],
                         i < 6U * tiny_images[format].channels ? 128 : UNTOUCHED);
}

/* A library stays loaded, so this comes first. */
TEST(a_missing_library_is_named_with_its_package)
{
    struct engine *engine = open_on(&cpu, 1);
    const char *const substitutes[] = {"libcubatch-absent.so", "libm.so.6"};

    for (size_t i = 0; i < COUNT(substitutes); i++) {
        substitute = substitutes[i];

        struct lane *lane = run(fill(engine, 0));

        for (unsigned format = 0; format < IMAGE_FORMATS; format++) {
            const struct codec *codec;
            struct error error;

            assert_int_equal(lane->batch.items[format].error.status, STATUS_UNSUPPORTED);
            assert_int_equal(image_codec_load(format, &codec, &error), STATUS_UNSUPPORTED);
            assert_string_equal(error.message, lane->batch.items[format].error.message);
            assert_contains(error.message, image_format_titles[format]);
            assert_contains(error.message, codec ? codec->package : "built without");
        }
    }
    substitute = NULL;
    image_engine.close(engine);
}

TEST(there_is_a_lane_more_than_there_are_cores_within_limits)
{
    const unsigned cases[][2] = {{1, 2}, {5, 6}, {200, ENGINE_LANES_MAX}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct engine *engine = open_on(&cpu, cases[i][0]);

        assert_int_equal(engine->lane_count, cases[i][1]);
        assert_int_equal(engine->wanted_bytes, 0);
        assert_in_range(engine->batch_items, 1, ENGINE_ITEMS_MAX);
        image_engine.close(engine);
    }
}

/* The libraries are not loaded yet, so the lanes also race to load them. */
TEST(all_lanes_decode_at_once)
{
    struct engine *engine = open_on(&cpu, ENGINE_LANES_MAX);
    pthread_t threads[ENGINE_LANES_MAX];
    void *lanes[ENGINE_LANES_MAX];

    for (unsigned i = 0; i < ENGINE_LANES_MAX; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run, fill(engine, i)), 0);
    for (unsigned i = 0; i < ENGINE_LANES_MAX; i++)
        assert_int_equal(pthread_join(threads[i], &lanes[i]), 0);
    image_engine.close(engine);
    need_libraries();
    for (unsigned i = 0; i < ENGINE_LANES_MAX * IMAGE_FORMATS; i++)
        assert_decoded(lanes[i / IMAGE_FORMATS], i % IMAGE_FORMATS);
}

TEST(a_device_gets_each_picture_by_one_copy)
{
    const struct backend_calls calls = {.copy_now = upload};
    struct backend device = {.calls = &calls, .info.backend = BACKEND_CUDA};

    need_libraries();

    struct engine *engine = open_on(&device, 1);
    struct lane *lane = run(fill(engine, 1));

    assert_int_equal(uploads, IMAGE_FORMATS);
    for (unsigned format = 0; format < IMAGE_FORMATS; format++)
        assert_decoded(lane, format);
    upload_fails = true;
    lane = run(fill(engine, 1));
    assert_int_equal(lane->batch.items[0].error.status, STATUS_DEVICE);
    image_engine.close(engine);
}

TEST(an_item_fails_alone)
{
    need_libraries();

    struct engine *engine = open_on(&cpu, 1);
    struct lane *lane = fill(engine, 0);
    struct engine_item *items = lane->batch.items;

    items[IMAGE_JPEG].header.width--;
    items[IMAGE_PNG].file_bytes -= 2;
    items[IMAGE_WEBP].must_stop = true;
    items[IMAGE_BMP].file_bytes = (uint64_t)1 << 40;
    run(lane);
    assert_int_equal(items[IMAGE_JPEG].error.status, STATUS_BAD_DATA);
    assert_contains(items[IMAGE_JPEG].error.message, "changed");
    assert_int_equal(items[IMAGE_PNG].error.status, STATUS_BAD_DATA);
    assert_contains(items[IMAGE_PNG].error.message, "cut short");
    assert_int_equal(items[IMAGE_WEBP].error.status, STATUS_CANCELLED);
    assert_int_equal(items[IMAGE_BMP].error.status, STATUS_LIMIT);
    assert_decoded(lane, IMAGE_TIFF);
    assert_decoded(lane, IMAGE_GIF);
    image_engine.close(engine);
}

TEST(each_codec_stops_when_it_is_told_to)
{
    const _Atomic bool must_stop = true;
    uint8_t pixels[18];

    need_libraries();
    for (unsigned format = 0; format < IMAGE_FORMATS; format++) {
        const struct tiny_image *image = &tiny_images[format];
        const struct codec *codec;
        struct error error = {0};
        struct decoding decoding = {
            {image->file, image->size}, 3, 2, image->channels, pixels, &must_stop, &error};

        assert_int_equal(image_codec_load(format, &codec, &error), STATUS_OK);
        assert_int_equal(codec->decode(&decoding), STATUS_CANCELLED);
        assert_int_equal(error.status, STATUS_CANCELLED);
    }
}

TEST(turning_moves_each_pixel_as_exif_defines)
{
    enum {
        WIDTH = 131,
        HEIGHT = 65
    };
    static uint8_t stored[WIDTH * HEIGHT * 3];
    static uint8_t upright[sizeof stored];
    uint64_t seed = 1;

    random_fill(&seed, stored, sizeof stored);
    for (uint8_t i = 0; i < 16; i++) {
        struct image_header header = {.width = i % 8 < 4 ? WIDTH : HEIGHT,
                                      .height = i % 8 < 4 ? HEIGHT : WIDTH,
                                      .channels = i < 8 ? 1 : 3,
                                      .orientation = (uint8_t)(i % 8 + 1)};

        turn_upright(upright, stored, &header);
        for (size_t at = 0; at < (size_t)WIDTH * HEIGHT; at++) {
            size_t x = at % WIDTH;
            size_t y = at / WIDTH;
            size_t back = WIDTH - 1 - x;
            size_t up = HEIGHT - 1 - y;
            const size_t to[8][2] = {{x, y}, {back, y}, {back, up}, {x, up},
                                     {y, x}, {up, x},   {up, back}, {y, back}};

            assert_memory_equal(upright +
                                    (to[i % 8][1] * header.width + to[i % 8][0]) * header.channels,
                                stored + at * header.channels, header.channels);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_library_is_named_with_its_package),
        cmocka_unit_test(there_is_a_lane_more_than_there_are_cores_within_limits),
        cmocka_unit_test(all_lanes_decode_at_once),
        cmocka_unit_test(a_device_gets_each_picture_by_one_copy),
        cmocka_unit_test(an_item_fails_alone),
        cmocka_unit_test(each_codec_stops_when_it_is_told_to),
        cmocka_unit_test(turning_moves_each_pixel_as_exif_defines),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
