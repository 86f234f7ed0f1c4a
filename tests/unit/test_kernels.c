/* Every step, launched on a backend with no daemon: ragged tables, any pitch and alignment. */
#include "kernels/diagnosis/open_backend.h"
#include "kernels/steps/image/mask.h"
#include "kernels/steps/image/tensor.h"
#include "kernels/steps/reduce/stats.h"
#include "tests/support/daemon.h"
#include "tests/support/launch_items.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <stdio.h>

static unsigned run_stats(uint64_t *seed, const uint64_t *sizes, unsigned count)
{
    struct item items[ITEMS_MAX];

    for (unsigned i = 0; i < count; i++)
        items[i] = (struct item){.text = "stats", .in.size = sizes[i]};
    return run_items(seed, items, count);
}

TEST(stats_of_every_small_size)
{
    uint64_t seed = 1;
    uint64_t sizes[ITEMS_MAX];

    for (uint64_t base = 0; base < 8 * (uint64_t)ITEMS_MAX; base += ITEMS_MAX) {
        for (unsigned i = 0; i < ITEMS_MAX; i++)
            sizes[i] = (base + i) % 100;
        assert_int_equal(run_stats(&seed, sizes, ITEMS_MAX), 1);
    }
}

TEST(stats_round_the_edges_of_loads_and_tiles)
{
    static const uint64_t edges[] = {512, 4096, STATS_TILE_BYTES, 2 * (uint64_t)STATS_TILE_BYTES,
                                     37 * (uint64_t)STATS_TILE_BYTES};
    uint64_t seed = 2;
    uint64_t sizes[ITEMS_MAX];

    for (size_t edge = 0; edge < COUNT(edges); edge++) {
        for (unsigned i = 0; i < ITEMS_MAX; i++)
            sizes[i] = i % 7 == 6 ? i % 2 : edges[edge] + i - ITEMS_MAX / 2;
        assert_int_equal(run_stats(&seed, sizes, ITEMS_MAX), edges[edge] < STATS_TILE_BYTES);
    }
}

/* In a launch this large, a warp takes several tiles, of one item or of more. */
TEST(stats_of_many_tiles_a_warp)
{
    uint64_t seed = 8;
    uint64_t sizes[ITEMS_MAX];

    for (unsigned i = 0; i < ITEMS_MAX; i++)
        sizes[i] = i % 16 == 7 ? 46 * MIB + i : random_below(&seed, i % 2 ? 100 : 70000);
    assert_int_equal(run_stats(&seed, sizes, ITEMS_MAX), 0);
}

/* The expected bytes are those of the separate steps. */
TEST(fused_steps_equal_their_parts)
{
    static const char *const endings[] = {"",
                                          ",tensor",
                                          ",tensor=f16:mean=0.4/0.5/0.6:std=0.3/0.2/0.1",
                                          ",tensor:mean=0.1/0.2/0.9:std=0.7",
                                          ",tensor=u8",
                                          ",tensor=u8:layout=hwc",
                                          ",tensor=f16:layout=hwc:scale=0.5",
                                          ",tensor:layout=hwc:mean=1/2/3"};
    uint64_t seed = 9;

    for (unsigned round = 0; round < 12; round++) {
        const uint32_t side_max = round % 3 ? 300 : 30;
        struct item items[ITEMS_MAX];

        for (unsigned i = 0; i < ITEMS_MAX; i++) {
            const uint32_t width = 1 + random_below(&seed, i ? side_max : 8 * side_max / 3 * 2);

            items[i] = (struct item){.in = random_image(&seed, side_max)};
            (void)snprintf(items[i].text, sizeof items[i].text, "convert=%s,resize=%ux%u:%s%s",
                           i % 2 ? "rgb" : "bgr", side_max < 100 ? width % 100 + 1 : width,
                           1 + random_below(&seed, side_max), i % 3 ? "linear" : "nearest",
                           endings[i / 2 % COUNT(endings)]);
        }
        assert_int_equal(run_items(&seed, items, ITEMS_MAX), side_max < 100);
    }
}

/* Random bytes are floats of every size, with infinities and NaNs among them. */
TEST(histograms_sums_and_arrays)
{
    static const char *const texts[] = {"histogram", "sum", "add", "mul", "scale=-0.3:1e-39"};
    static const uint32_t limits[] = {40, 16000, 70000, 700000};
    uint64_t seed = 6;

    for (size_t round = 0; round < 2 * COUNT(limits); round++) {
        struct item items[ITEMS_MAX];

        for (unsigned i = 0; i < ITEMS_MAX; i++) {
            const uint64_t size =
                i < COUNT(texts) ? 65536 * (round % 3) : random_below(&seed, limits[round / 2]);

            items[i] = (struct item){.in.size = i % COUNT(texts) ? size / 4 * 4 : size};
            (void)snprintf(items[i].text, sizeof items[i].text, "%s", texts[i % COUNT(texts)]);
        }
        assert_true(run_items(&seed, items, ITEMS_MAX) == COUNT(texts) || round > 0);
    }
}

static unsigned run_images(uint64_t seed, unsigned rounds, uint32_t side_max)
{
    unsigned flat = 0;

    for (unsigned round = 0; round < rounds; round++) {
        struct item items[ITEMS_MAX];
        const unsigned count = 1 + random_below(&seed, ITEMS_MAX);

        for (unsigned i = 0; i < count; i++) {
            items[i] = (struct item){.in = random_image(&seed, side_max)};
            random_step(&seed, &items[i].in, side_max, items[i].text, sizeof items[i].text);
        }
        flat += run_items(&seed, items, count);
    }
    return flat;
}

TEST(images_of_one_tile_each)
{
    assert_true(run_images(3, 12, 32) >= 12);
}

TEST(images_of_many_tiles)
{
    assert_true(run_images(4, 24, 200) < 24 * 4);
}

TEST(images_at_the_extremes)
{
    struct item items[] = {
        {.text = "convert=rgb", .in = shape_make(FORMAT_NV12, 1920, 1080, 3)},
        {.text = "resize=608x342", .in = shape_make(FORMAT_RGB, 1920, 1080, 3)},
        {.text = "resize=1x1:area", .in = shape_make(FORMAT_RGB, 301, 299, 3)},
        {.text = "resize=9x8:area", .in = shape_make(FORMAT_BGR, 641, 359, 3)},
        {.text = "resize=100x199:area", .in = shape_make(FORMAT_RGB, 301, 601, 3)},
        {.text = "resize=9001x2:area", .in = shape_make(FORMAT_GRAY, 40000, 5, 1)},
        {.text = "resize=700x1:area", .in = shape_make(FORMAT_GRAY, 700, 300, 1)},
        {.text = "resize=3001x2", .in = shape_make(FORMAT_GRAY, 1, 1, 1)},
        {.text = "resize=7x1", .in = shape_make(FORMAT_GRAY, DIMENSION_MAX, 1, 1)},
        {.text = "resize=1x1048576:nearest", .in = shape_make(FORMAT_GRAY, 2, 3, 1)},
        {.text = "resize=130x1:cubic", .in = shape_make(FORMAT_GRAY, DIMENSION_MAX, 1, 1)},
        {.text = "jitter:contrast=0.9", .in = shape_make(FORMAT_GRAY, 2, 300000, 1)},
        {.text = "tensor=f16:std=1e-5", .in = shape_make(FORMAT_GRAY, 130, 64, 1)},
        {.text = "tensor=f16:std=1e6", .in = shape_make(FORMAT_GRAY, 64, 64, 1)},
        {.text = "tensor:std=1e38", .in = shape_make(FORMAT_GRAY, 64, 64, 1)},
    };
    uint64_t seed = 5;

    assert_int_equal(run_items(&seed, items, COUNT(items)), 0);
}

TEST(windows_boxes_and_first_frames)
{
    static const char *const texts[] = {"blur=255", "dilate=254", "erode=2",
                                        "bbox",     "diff",       "background=0.1"};
    static const uint32_t sizes[][2] = {{1, 1}, {2, 300}, {1100, 3}, {33, 31}, {515, 70}};
    uint64_t seed = 7;

    for (size_t size = 0; size < COUNT(sizes); size++) {
        struct item items[COUNT(texts)];

        for (size_t i = 0; i < COUNT(texts); i++) {
            items[i] =
                (struct item){.in = shape_make(i % 2 ? FORMAT_GRAY : FORMAT_RGB, sizes[size][0],
                                               sizes[size][1], i % 2 ? 1 : 3)};
            (void)snprintf(items[i].text, sizeof items[i].text, "%s", texts[i]);
        }
        assert_true(run_items(&seed, items, COUNT(items)) == COUNT(items) || size > 0);
    }
}

/* Rows of several spans and tiles, with widths at and round their edges. Half of the pictures are
 * aligned, so that they take the widest loads and stores. */
TEST(wide_rows_at_every_alignment)
{
    static const char *const texts[] = {"convert=gray",
                                        "convert=rgb",
                                        "convert=bgr",
                                        "threshold=99",
                                        "diff",
                                        "background=0.2",
                                        "flip=h",
                                        "flip=v",
                                        "flip=hv",
                                        "crop=500x2+3+1",
                                        "tensor",
                                        "tensor=f16:layout=hwc",
                                        "tensor=u8",
                                        "mask=5/-3/1500/4/900/30/40/9",
                                        "blur=3",
                                        "blur=9",
                                        "blur=17:sigma=9",
                                        "blur=5:sigma=0.1",
                                        "dilate=1",
                                        "dilate=3",
                                        "erode=3",
                                        "resize=300x1:area",
                                        "dilate=6",
                                        "erode=7",
                                        "erode=8",
                                        "dilate=25",
                                        "erode=100",
                                        "resize=480x3:area",
                                        "resize=333x2:area",
                                        "resize=509x4:area",
                                        "resize=7x3:area",
                                        "resize=700x40",
                                        "resize=129x5:nearest",
                                        "letterbox=600x37",
                                        "blur=5,threshold=127",
                                        "threshold=240,dilate=3",
                                        "threshold=20,erode=4",
                                        "crop=499x3+10+0,tensor=f16",
                                        "crop=256x2,tensor=u8:layout=hwc"};
    static const uint32_t widths[] = {510, 512, 513, 640, 959, 960, 961, 1024, 1920, 2049};
    struct item items[COUNT(texts)];
    uint64_t seed = 17;

    for (size_t round = 0; round < 2 * COUNT(widths); round++) {
        for (size_t i = 0; i < COUNT(texts); i++) {
            const enum format format = i < 3                    ? random_image(&seed, 1).format
                                       : random_below(&seed, 2) ? FORMAT_RGB
                                                                : FORMAT_GRAY;

            items[i] = (struct item){.in = shape_make(format, widths[round / 2],
                                                      4 + random_below(&seed, 16),
                                                      format_infos[format].channels),
                                     .is_aligned = round % 2};
            (void)snprintf(items[i].text, sizeof items[i].text, "%s", texts[i]);
        }
        run_items(&seed, items, COUNT(items));
    }
}

static struct item picture_item(unsigned index, uint32_t width, uint32_t height)
{
    const enum format format = (enum format)(FORMAT_GRAY + index % 3);

    return (struct item){.in = shape_make(format, width, height, format_infos[format].channels),
                         .is_aligned = index / 3 % 2};
}

/* The polygons cross themselves and the picture's borders. The second round is in portions. */
TEST(masks_of_every_number_of_edges)
{
    static const uint32_t widths[] = {7, 130, 512, 1100};
    uint64_t seed = 20;

    for (unsigned round = 0; round < 2; round++) {
        struct item items[ITEMS_MAX];

        portions_max = round * 3;
        for (unsigned i = 0; i < ITEMS_MAX; i++) {
            const uint32_t width = widths[i % COUNT(widths)];
            const uint32_t height = 1 + random_below(&seed, 80);
            const unsigned points = MASK_EDGES_MAX - (round * ITEMS_MAX + i) % (MASK_EDGES_MAX - 2);
            char *text = items[i].text;

            items[i] = picture_item(i, width, height);
            for (unsigned point = 0; point < points; point++)
                text += sprintf(text, "%s%d/%d",
                                point ? "/" : "mask=", (int)random_below(&seed, width + 8) - 4,
                                (int)random_below(&seed, height + 8) - 4);
            (void)sprintf(text, "%s", i % 5 ? "" : ":keep");
        }
        run_items(&seed, items, ITEMS_MAX);
    }
    portions_max = 0;
}

TEST(coarse_areas)
{
    struct item items[] = {
        {.text = "resize=1x1:area", .in = shape_make(FORMAT_RGB, 1999, 1001, 3)},
        {.text = "resize=16x8:area", .in = shape_make(FORMAT_BGR, 1921, 1083, 3)},
        {.text = "resize=1x3:area", .in = shape_make(FORMAT_GRAY, 2, 100000, 1)},
        {.text = "resize=3x2:area", .in = shape_make(FORMAT_GRAY, 100000, 3, 1)},
    };
    struct item one_tile = {.text = "resize=1x1:area", .in = shape_make(FORMAT_RGB, 50000, 2, 3)};
    uint64_t seed = 10;

    assert_int_equal(run_items(&seed, items, COUNT(items)), 0);
    assert_int_equal(run_items(&seed, &one_tile, 1), 1);
}

/* These have every way of cutting tiles and of keeping weights. */
TEST(antialias_at_every_ratio)
{
    static const uint32_t sides[][4] = {
        {500, 375, 341, 256}, {2001, 1503, 171, 128},   {1999, 1001, 1, 1},
        {1921, 1083, 8, 8},   {1921, 1083, 13, 5},      {3000, 40, 37, 33},
        {100000, 3, 3, 2},    {DIMENSION_MAX, 1, 1, 1}, {2, 100000, 1, 3},
        {3, 100000, 2, 70},   {1, 1, 3001, 2},          {40, 30, 333, 222},
        {700, 20, 30, 300},   {64, 64, 64, 64},         {1, DIMENSION_MAX, 1, 1}};
    struct item items[2 * COUNT(sides)];
    uint64_t seed = 13;

    for (size_t i = 0; i < COUNT(items); i++) {
        const uint32_t *side = sides[i / 2];

        items[i] = (struct item){
            .in = shape_make(i % 2 ? FORMAT_GRAY : FORMAT_RGB, side[0], side[1], i % 2 ? 1 : 3)};
        (void)snprintf(items[i].text, sizeof items[i].text, "resize=%ux%u:antialias", side[2],
                       side[3]);
    }
    assert_int_equal(run_items(&seed, items, COUNT(items)), 0);
}

TEST(cubic_antialias_at_the_extremes)
{
    struct item items[] = {
        {.text = "resize=8x8:cubic:antialias", .in = shape_make(FORMAT_GRAY, 1021, 583, 1)},
        {.text = "resize=37x33:cubic:antialias", .in = shape_make(FORMAT_RGB, 3000, 40, 3)},
        {.text = "resize=1x1:cubic:antialias", .in = shape_make(FORMAT_GRAY, DIMENSION_MAX, 1, 1)},
        {.text = "resize=1x3:cubic:antialias", .in = shape_make(FORMAT_RGB, 2, 9000, 3)},
        {.text = "resize=301x2:cubic:antialias", .in = shape_make(FORMAT_RGB, 1, 1, 3)},
    };
    uint64_t seed = 19;

    assert_int_equal(run_items(&seed, items, COUNT(items)), 0);
}

/* The sizes have whole patches and parts of them, with rows that are whole words and rows that are
 * not. The second round is in portions. */
TEST(steps_in_patches)
{
    static const char *const texts[] = {"rotate=0",
                                        "rotate=90",
                                        "rotate=180",
                                        "rotate=270",
                                        "resize=260x67:cubic",
                                        "resize=51x140:cubic",
                                        "warp=264x70:matrix=1.3/0.1/-30/-0.1/1.2/-9.5",
                                        "warp=131x133:matrix=0.9/0.9/-70/-0.9/0.9/110:pad=9",
                                        "warp=136x40:matrix=0.1/-2/200/1/0.2/-30",
                                        "warp=9x9:matrix=1e-6/0/0/0/-1e-6/4"};
    static const uint32_t sizes[][2] = {{264, 132}, {259, 135}, {5, 4}};
    uint64_t seed = 17;

    for (size_t round = 0; round < 2 * COUNT(sizes); round++) {
        struct item items[4 * COUNT(texts)];

        portions_max = round % 2 * 3;
        for (unsigned i = 0; i < COUNT(items); i++) {
            /* These are gray and RGB, without and with alignment. */
            items[i] =
                picture_item(i % 2 + i / 2 % 2 * 3, sizes[round / 2][0], sizes[round / 2][1]);
            (void)snprintf(items[i].text, sizeof items[i].text, "%s", texts[i / 4]);
        }
        assert_in_range(run_items(&seed, items, COUNT(items)), 0, 1);
    }
    portions_max = 0;
}

TEST(random_steps)
{
    uint64_t seed = 18;

    for (unsigned round = 0; round < 6; round++) {
        const uint32_t side_max = round < 2 ? 30 : 200;
        struct item items[ITEMS_MAX];

        portions_max = round / 4 * 4;
        for (unsigned i = 0; i < ITEMS_MAX; i++) {
            const uint32_t width = 1 + random_below(&seed, side_max);

            items[i] = picture_item(i, width, 1 + random_below(&seed, side_max));
            items[i].seed = (struct seed){round, i};
            random_seeded_step(&seed, side_max, items[i].text, sizeof items[i].text);
        }
        assert_true(run_items(&seed, items, ITEMS_MAX) > 0 || round >= 2);
    }
    portions_max = 0;
}

/* Random bits would nearly always have one float so great that the others came out as 0. */
static void fill_with_logits(uint64_t *seed, const struct shape *shape, uint8_t *bytes)
{
    const size_t size = type_infos[shape->type].bytes;

    for (uint64_t at = 0; at < shape->size; at += size) {
        const double wide = random_below(seed, 1 << 20) / 8192.0 - 64;
        const float single = (float)wide;
        const uint16_t half = half_from_float(single);
        uint32_t bits = 0;

        memcpy(&bits, &single, sizeof bits);
        const uint16_t brain = (uint16_t)(bits >> 16);
        memcpy(bytes + at,
               shape->type == TYPE_F64   ? (const void *)&wide
               : shape->type == TYPE_F32 ? (const void *)&single
               : shape->type == TYPE_F16 ? &half
                                         : &brain,
               size);
    }
}

/* Every element then displaces one of the best so far. */
static void fill_rising(uint64_t *seed, const struct shape *shape, uint8_t *bytes)
{
    uint32_t value = 0;

    for (uint64_t at = 0; at < shape->size; at += sizeof value, value += random_below(seed, 3))
        memcpy(bytes + at, &value, sizeof value);
}

static struct item array_item(enum element_type type, uint64_t rows, uint64_t length)
{
    struct item item = {0};

    assert_backend(shape_of_array(&item.in, type, 2, (uint64_t[]){rows, length}, &backend_error));
    return item;
}

TEST(softmax_of_rows_of_every_length)
{
    static const uint32_t lengths[] = {0, 1, 2, 4, 5, 17, 64, 129, 512, 513, 1000, 1025, 50001};
    uint64_t seed = 14;

    for (unsigned round = 0; round < 8; round++) {
        struct item items[2 * COUNT(lengths)];

        portions_max = round / 4 * 3;
        for (size_t i = 0; i < COUNT(items); i++) {
            const uint32_t length = lengths[i / 2];
            const uint32_t rows = round ? random_below(&seed, 3 + 40000 / (length + 1)) : 1;

            items[i] =
                array_item((enum element_type)(TYPE_F16 + (round + i / 2) % 4), rows, length);
            items[i].fill = i % 2 ? fill_with_logits : NULL;
            (void)snprintf(items[i].text, sizeof items[i].text, "softmax");
        }
        assert_int_equal(run_items(&seed, items, COUNT(items)), round == 0);
    }
    portions_max = 0;
}

TEST(top_of_every_type_and_length)
{
    static const uint32_t lengths[] = {0, 1, 99, 256, 1000, 1025, 32768, 32769, 150000};
    static const uint32_t counts[] = {1, 5, 100};
    struct item items[TYPE_COUNT + 1];
    uint64_t seed = 15;

    for (size_t round = 0; round < COUNT(lengths); round++) {
        for (size_t i = 0; i < COUNT(items); i++) {
            items[i] =
                array_item(i < TYPE_COUNT ? (enum element_type)i : TYPE_U32, 1, lengths[round]);
            items[i].fill = i < TYPE_COUNT ? NULL : fill_rising;
            (void)snprintf(items[i].text, sizeof items[i].text, "top=%u",
                           counts[(round + i) % COUNT(counts)]);
        }
        assert_int_equal(run_items(&seed, items, COUNT(items)), lengths[round] <= 32768);
    }
    /* This one has tiles longer than the least, so that there are not too many. */
    items[0] = array_item(TYPE_F32, 4, 1000001);
    (void)snprintf(items[0].text, sizeof items[0].text, "top=100");
    assert_int_equal(run_items(&seed, items, 1), 0);
}

static void fill_with_specks(uint64_t *seed, const struct shape *shape, uint8_t *bytes)
{
    const uint32_t percent = random_below(seed, 101);

    for (uint64_t i = 0; i < shape->size; i++)
        bytes[i] = random_below(seed, 100) < percent ? bytes[i] : 0;
}

/* The random bits of a detector's output have boxes of every size, with NaNs among them. */
TEST(components_and_detections)
{
    static const char *const layouts[] = {"yolo", "yolov5", "rows", "detr"};
    uint64_t seed = 16;

    for (unsigned round = 0; round < 4; round++) {
        const uint32_t most = round % 2 ? 400 : 70;
        struct item items[ITEMS_MAX];

        for (unsigned i = 0; i < ITEMS_MAX; i += 2) {
            const uint32_t count = 1 + random_below(&seed, most);
            const uint32_t anchors = 3 * count;
            const unsigned layout = i / 2 % COUNT(layouts);

            items[i] = (struct item){
                .in = shape_make(FORMAT_GRAY, count, 1 + random_below(&seed, most), 1),
                .fill = fill_with_specks};
            (void)snprintf(items[i].text, sizeof items[i].text, "boxes:min=%u:max=%u", i % 3,
                           i % 4 ? 256 : 5);
            items[i + 1] = array_item((enum element_type)(TYPE_F16 + (round + i / 8) % 4),
                                      layout ? anchors : 6, layout ? 6 : anchors);
            items[i + 1].fill = i % 3 ? fill_with_logits : NULL;
            (void)snprintf(items[i + 1].text, sizeof items[i].text, "detect=%s:max=300:iou=0.%u",
                           layouts[layout], i % 7);
        }
        assert_int_equal(run_items(&seed, items, ITEMS_MAX), round % 2 ? 0 : 2);
    }
}

TEST(portions_give_the_same_bytes_as_the_whole)
{
    static const char *const texts[] = {"blur=101",
                                        "erode=40",
                                        "diff",
                                        "background=0.1",
                                        "resize=9x7:area",
                                        "resize=30x20:area",
                                        "letterbox=50x300",
                                        "convert=bgr,resize=150x99,tensor=f16",
                                        "convert=bgr,resize=150x99,tensor=u8",
                                        "resize=341x256:antialias",
                                        "resize=2x3:antialias",
                                        "add",
                                        "scale=2:1"};
    struct item items[COUNT(texts)];
    uint64_t seed = 11;

    portions_max = 4;
    run_images(12, 16, 200);
    for (size_t i = 0; i < COUNT(texts); i++) {
        items[i] = (struct item){.in = i + 2 < COUNT(texts) ? shape_make(FORMAT_RGB, 901, 803, 3)
                                                            : shape_make_run(FORMAT_BYTES, 700004)};
        (void)snprintf(items[i].text, sizeof items[i].text, "%s", texts[i]);
    }
    assert_int_equal(run_items(&seed, items, COUNT(items)), 0);
    portions_max = 0;
}

TEST(halves_round_to_nearest_even)
{
    for (int half = 0; half < 0x7C00; half++) {
        const int exponent = half >> 10;
        const float step = ldexpf(1, exponent ? exponent - 25 : -24);
        const float value = step * (float)(exponent ? 1024 + half % 1024 : half);
        const float middle = value + step / 2;

        assert_int_equal(half_from_float(value), half);
        assert_int_equal(half_from_float(-value), half | 0x8000);
        assert_int_equal(half_from_float(nextafterf(middle, 0)), half);
        assert_int_equal(half_from_float(middle), half + half % 2);
        assert_int_equal(half_from_float(nextafterf(middle, INFINITY)), half + 1);
    }
    assert_int_equal(half_from_float(-INFINITY), 0xFC00);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stats_of_every_small_size),
        cmocka_unit_test(stats_round_the_edges_of_loads_and_tiles),
        cmocka_unit_test(stats_of_many_tiles_a_warp),
        cmocka_unit_test(fused_steps_equal_their_parts),
        cmocka_unit_test(histograms_sums_and_arrays),
        cmocka_unit_test(images_of_one_tile_each),
        cmocka_unit_test(images_of_many_tiles),
        cmocka_unit_test(images_at_the_extremes),
        cmocka_unit_test(windows_boxes_and_first_frames),
        cmocka_unit_test(wide_rows_at_every_alignment),
        cmocka_unit_test(masks_of_every_number_of_edges),
        cmocka_unit_test(coarse_areas),
        cmocka_unit_test(antialias_at_every_ratio),
        cmocka_unit_test(cubic_antialias_at_the_extremes),
        cmocka_unit_test(steps_in_patches),
        cmocka_unit_test(random_steps),
        cmocka_unit_test(softmax_of_rows_of_every_length),
        cmocka_unit_test(top_of_every_type_and_length),
        cmocka_unit_test(components_and_detections),
        cmocka_unit_test(portions_give_the_same_bytes_as_the_whole),
        cmocka_unit_test(halves_round_to_nearest_even),
    };
    const char *name = argc > 1 ? argv[1] : "cpu";

    if (backend_is_missing(name))
        return EXIT_SKIPPED;
    if (backend_open(strcmp(name, "cuda") == 0 ? BACKEND_CUDA : BACKEND_CPU, 0, "", &backend,
                     &backend_error)) {
        print_error("%s\n", backend_error.message);
        return EXIT_FAILURE;
    }
    print_message("on %s\n", backend->info.name);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    backend->calls->close(backend);
    return failures != 0;
}
