/* Video through the C API: each codec against ffmpeg's own frames, and streams as cameras send
 * them. */
#include "kernels/steps/step.h"
#include "tests/support/fixture.h"
#include "tests/support/playback.h"
#include "tests/support/random.h"

#include <libavcodec/avcodec.h>
#include <stdio.h>

/* Together these depend on every byte of a frame, and on its matrix and range. */
#define BOTH "convert=rgb[colours];stats[bytes]"

static cubatch *gpu;

struct sample {
    const char *name;
    const char *decode;
    enum format format;
    uint32_t width;
    uint32_t height;
    enum matrix matrix;
    enum range range;
    bool has_10_bits;
    bool is_for_hardware; /* Every NVDEC decodes it, and to the same bytes. */
};

static uint64_t checksum_of_raw(const struct shape *shape, const uint8_t *pixels)
{
    const uint64_t size = (uint64_t)3 * shape->width * shape->height;
    uint8_t *colours = required(malloc(size));
    struct cubatch_job job = image_job(shape, pixels, colours, size);
    struct cubatch_result result;

    job.matrix = shape->matrix;
    job.range = shape->range;
    assert_ok(cubatch_run(gpu, "convert=rgb", &job, NULL));
    job.output = (struct cubatch_output){0};
    assert_ok(cubatch_run(gpu, "stats", &job, &result));

    const uint64_t checksum = checksum_add(checksum_add(1, colours, size), &result.record.stats,
                                           sizeof result.record.stats);
    free(colours);
    return checksum;
}

static struct shape shape_of(const struct sample *sample)
{
    struct shape shape;
    struct error error;

    assert_int_equal(shape_of_input(&shape, sample->format, sample->width, sample->height,
                                    sample->matrix, sample->range, 0, &error),
                     STATUS_OK);
    return shape;
}

/* Returns ffmpeg's frames with 8 bits. Its RGB has a plane each for green, blue and red. */
static uint8_t *read_frames(const struct sample *sample, size_t *count)
{
    const uint64_t bytes = shape_of(sample).size;
    size_t size = 0;
    uint8_t *raw = test_clip_frames(sample->name, &size);
    uint8_t *frames = required(malloc(size));

    *count = (size >> sample->has_10_bits) / bytes;
    for (size_t i = 0; i < *count * bytes; i++) {
        if (sample->has_10_bits)
            frames[i] = (uint8_t)min_u64((raw[2 * i] + 256U * raw[2 * i + 1] + 2) / 4, UINT8_MAX);
        else
            frames[i] = raw[sample->format == FORMAT_RGB
                                ? i / bytes * bytes + (i + 2) % 3 * (bytes / 3) + i % bytes / 3
                                : i];
    }
    free(raw);
    return frames;
}

static struct playback *play_sample(const struct sample *sample)
{
    struct clip clip = test_clip(sample->name);
    char text[128];

    (void)snprintf(text, sizeof text, "decode=%s," BOTH, sample->decode);

    struct playback *playback = play(gpu, text, &clip);
    clip_free(&clip);
    return playback;
}

static void check_frames(const struct sample *sample, const struct played_frame *played,
                         size_t count)
{
    const struct shape shape = shape_of(sample);
    const bool is_on_gpu = strcmp(fixture_backend, "cuda") == 0;
    size_t expected = 0;
    uint8_t *frames = read_frames(sample, &expected);

    assert_int_equal(count, expected);
    assert_true(played[0].flags & CUBATCH_KEYFRAME);
    for (size_t i = 0; i < count; i++) {
        const struct played_frame *frame = &played[i];
        const bool is_software = frame->flags & CUBATCH_SOFTWARE_FRAME;

        assert_int_equal(frame->status, CUBATCH_OK);
        assert_false(frame->flags & CUBATCH_DAMAGED_FRAME);
        assert_true(frame->picture.format == shape.format && frame->picture.width == shape.width &&
                    frame->picture.height == shape.height);
        assert_true(i == 0 || frame->time > frame[-1].time || !frame->time);
        assert_true(is_on_gpu ? !is_software || !sample->is_for_hardware : is_software);
        if (frame->checksum != checksum_of_raw(&shape, frames + i * shape.size))
            fail_msg("frame %zu of %s is not ffmpeg's", i, sample->name);
    }
    free(frames);
}

static const struct sample live = {"live.h264", "h264", FORMAT_I420,
                                   192,         160,    .is_for_hardware = true};
static const struct sample wide = {"wide.h264", "h264",       FORMAT_I420, 400,
                                   146,         MATRIX_BT709, RANGE_FULL,  .is_for_hardware = true};

static void check_sample(const struct sample *sample)
{
    struct playback *playback = play_sample(sample);

    check_frames(sample, playback->frames, playback->count);
    playback_close(playback);
}

TEST(each_codec_gives_the_frames_of_ffmpeg)
{
    static const struct sample samples[] = {
        {"h264.mp4", "h264", FORMAT_I420, 192, 160, .is_for_hardware = true},
        {"hevc.mp4", "hevc", FORMAT_I420, 192, 160, .is_for_hardware = true},
        {"vp9.webm", "vp9", FORMAT_I420, 192, 160, .is_for_hardware = true},
        {"odd.webm", "vp9", FORMAT_I420, 191, 157, .is_for_hardware = false},
        {"hevc10.mkv", "hevc", FORMAT_I420, 192, 160, MATRIX_BT2020, .has_10_bits = true},
        {"h264_10.mkv", "h264", FORMAT_I420, 192, 160, .has_10_bits = true},
        {"h264_422.mkv", "h264", FORMAT_I422, 192, 160, .is_for_hardware = false},
        {"h264_rgb.mkv", "h264", FORMAT_RGB, 192, 160, .is_for_hardware = false},
        {"vp8.webm", "vp8", FORMAT_I420, 192, 160, .is_for_hardware = false},
        {"mjpeg.avi", "mjpeg", FORMAT_I422, 192, 160, .range = RANGE_FULL},
        {"mpeg2.ts", "mpeg2", FORMAT_I420, 192, 160, .is_for_hardware = false},
        {"mpeg4.mp4", "mpeg4", FORMAT_I420, 192, 160, .is_for_hardware = false},
    };

    for (size_t i = 0; i < COUNT(samples); i++)
        check_sample(&samples[i]);
}

TEST(av1_gives_the_frames_of_ffmpeg)
{
    if (!avcodec_find_decoder_by_name("libdav1d") && !avcodec_find_decoder_by_name("libaom-av1"))
        skip_because("this libavcodec has no software for AV1");
    check_sample(
        &(struct sample){"av1.mkv", "av1", FORMAT_I420, 192, 160, .is_for_hardware = false});
}

TEST(the_options_override_the_stream_and_the_stream_overrides_the_packet)
{
    struct sample overridden = wide;
    struct sample assumed = live;

    overridden.decode = "h264:matrix=bt2020:range=limited";
    overridden.matrix = assumed.matrix = MATRIX_BT2020;
    overridden.range = RANGE_LIMITED;
    assumed.range = RANGE_FULL;
    check_sample(&overridden);
    for (unsigned pass = 0; pass < 2; pass++) {
        const struct sample *sample = pass ? &assumed : &wide;
        struct clip clip = test_clip(sample->name);

        for (size_t i = 0; i < clip.count; i++) {
            clip.packets[i].matrix = CUBATCH_BT2020;
            clip.packets[i].range = pass ? CUBATCH_FULL_RANGE : CUBATCH_LIMITED_RANGE;
        }

        struct playback *playback = play(gpu, "decode=h264," BOTH, &clip);
        check_frames(sample, playback->frames, playback->count);
        playback_close(playback);
        clip_free(&clip);
    }
}

/* Moves each sample of a frame to where it is after clockwise quarter turns and a mirror. */
static void turn_frame(const struct value *in, const struct value *out, unsigned turns, bool flips)
{
    for (unsigned p = 0; p < 3; p++) {
        const struct plane from = shape_plane(in->shape, p);
        const struct plane to = shape_plane(out->shape, p);
        const uint64_t columns = turns % 2 ? to.rows : to.row_bytes;
        const uint64_t rows = turns % 2 ? to.row_bytes : to.rows;

        for (uint64_t i = 0; i < columns * rows; i++) {
            const uint64_t x = i % columns;
            const uint64_t y = i / columns;
            const uint64_t across[] = {x, rows - 1 - y, columns - 1 - x, y};
            const uint64_t down[] = {y, x, rows - 1 - y, columns - 1 - x};

            out->planes[p][down[turns] * to.row_bytes +
                           (flips ? to.row_bytes - 1 - across[turns] : across[turns])] =
                in->planes[p][y * from.row_bytes + x * from.row_bytes / columns];
        }
    }
}

TEST(frames_come_out_upright)
{
    static const struct sample i422 = {"h264_422.mkv",          "h264", FORMAT_I422, 192, 160,
                                       .is_for_hardware = false};

    for (unsigned way = 1; way < 10; way++) {
        const struct sample *stored = way < 8 ? &wide : &i422;
        const unsigned turns = way % 4;
        const bool flips = way & 4;
        struct sample turned = *stored;
        char decode[48];
        size_t count = 0;

        (void)snprintf(decode, sizeof decode, "h264:rotate=%u:flip=%s", 90 * turns,
                       flips ? "h" : "none");
        turned.decode = decode;
        turned.width = turns % 2 ? stored->height : stored->width;
        turned.height = turns % 2 ? stored->width : stored->height;
        turned.format = turns % 2 && stored == &i422 ? FORMAT_I444 : stored->format;

        const struct shape shapes[] = {shape_of(stored), shape_of(&turned)};
        const struct value in = value_packed(&shapes[0], read_frames(stored, &count));
        const struct value out = value_packed(&shapes[1], required(malloc(shapes[1].size)));
        struct playback *playback = play_sample(&turned);
        turn_frame(&in, &out, turns, flips);
        assert_int_equal(playback->count, count);
        assert_int_equal(playback->frames[0].checksum, checksum_of_raw(&shapes[1], out.planes[0]));
        playback_close(playback);
        free(in.planes[0]);
        free(out.planes[0]);
    }
}

TEST(a_change_of_size_loses_no_frame)
{
    struct clip clips[] = {test_clip("live.h264"), test_clip("wide.h264")};
    struct playback *playback = playback_open(gpu, "decode=h264," BOTH);

    for (unsigned part = 0; part < 3; part++)
        for (size_t i = 0; i < clips[part % 2].count; i++)
            playback_send(playback, &clips[part % 2].packets[i]);
    playback_send(playback, NULL);
    assert_int_equal(playback->count, 114);
    check_frames(&live, playback->frames, 50);
    check_frames(&wide, playback->frames + 50, 14);
    /* The stream says nothing of its colours now, and libavcodec keeps the last that it had. */
    assert_int_equal(playback->frames[113].picture.width, 192);
    playback_close(playback);
    clip_free(&clips[0]);
    clip_free(&clips[1]);
}

TEST(a_live_stream_is_not_held_back_and_starts_at_a_keyframe)
{
    struct clip clip = test_clip("live.h264");
    struct playback *whole = play(gpu, "decode=h264," BOTH, &clip);
    struct playback *joined = playback_open(gpu, "decode=h264," BOTH);

    for (size_t i = 5; i < clip.count; i++) {
        playback_send(joined, &clip.packets[i]);
        playback_wait(joined);
        assert_int_equal(joined->count, i < 12 ? 0 : i - 11);
    }
    assert_same_frames(joined->frames, whole->frames + 12, 38);
    playback_close(joined);
    playback_close(whole);
    clip_free(&clip);
}

TEST(damage_marks_the_frames_up_to_the_next_keyframe)
{
    struct clip clip = test_clip("live.h264");
    struct playback *whole = play(gpu, "decode=h264," BOTH, &clip);
    uint64_t seed = 1;

    clip.packets[15].flags = CUBATCH_PACKET_DAMAGED;
    random_fill(&seed, (uint8_t *)clip.packets[40].data, clip.packets[40].size);

    struct playback *damaged = play(gpu, "decode=h264," BOTH, &clip);
    assert_int_equal(damaged->count, 49);
    for (size_t i = 0; i < damaged->count; i++)
        assert_int_equal(!!(damaged->frames[i].flags & CUBATCH_DAMAGED_FRAME),
                         (i >= 15 && i < 24) || (i >= 40 && i < 47));
    assert_same_frames(damaged->frames + 24, whole->frames + 24, 16);
    assert_same_frames(damaged->frames + 47, whole->frames + 48, 2);
    playback_close(damaged);
    playback_close(whole);
    clip_free(&clip);
}

TEST(garbage_harms_no_later_video_on_the_same_decoder)
{
    static const char *const names[][2] = {{"h264.mp4", "decode=h264,stats"},
                                           {"hevc.mp4", "decode=hevc,stats"},
                                           {"vp9.webm", "decode=vp9,stats"}};
    uint64_t seed = 2;

    for (size_t n = 0; n < COUNT(names); n++) {
        struct clip clip = test_clip(names[n][0]);
        struct clip spoilt = test_clip(names[n][0]);
        struct playback *whole = play(gpu, names[n][1], &clip);

        for (size_t i = 1; i < spoilt.count; i++) {
            const uint32_t size = (uint32_t)spoilt.packets[i].size;
            const uint32_t at = random_below(&seed, size);

            random_fill(&seed, (uint8_t *)spoilt.packets[i].data + at,
                        random_below(&seed, 2) ? size - at : 0);
        }

        struct playback *playback = play(gpu, names[n][1], &spoilt);
        playback->count = 0;
        for (size_t i = 0; i <= clip.count; i++)
            playback_send(playback, i < clip.count ? &clip.packets[i] : NULL);
        assert_int_equal(playback->count, whole->count);
        assert_same_frames(playback->frames, whole->frames, whole->count);
        playback_close(playback);
        playback_close(whole);
        clip_free(&spoilt);
        clip_free(&clip);
    }
}

TEST(a_hidden_or_failed_frame_leaves_the_later_ones_whole)
{
    struct clip clip = test_clip("live.h264");
    const struct cubatch_parameter boxes[] = {{"box", "64x64+0+0"}, {"box", "640x64+0+0"}};

    for (size_t i = 0; i < clip.count; i++) {
        clip.packets[i].parameters = boxes;
        clip.packets[i].parameter_count = 1;
    }

    struct playback *whole = play(gpu, "decode=h264,convert=gray,crop={box}", &clip);
    clip.packets[0].flags = clip.packets[1].flags = CUBATCH_PACKET_HIDDEN;
    clip.packets[7].parameters = &boxes[1];

    struct playback *playback = play(gpu, "decode=h264,convert=gray,crop={box}", &clip);
    assert_int_equal(playback->count, 48);
    assert_same_frames(playback->frames, whole->frames + 2, 5);
    assert_int_equal(playback->frames[5].status, CUBATCH_BAD_SHAPE);
    assert_contains(playback->message, "reaches outside");
    assert_same_frames(playback->frames + 6, whole->frames + 8, 42);
    playback_close(playback);
    playback_close(whole);
    clip_free(&clip);
}

TEST(mistakes_are_named)
{
    static const char *const texts[][2] = {
        {"decode=h264", "add convert=rgb"},
        {"decode=h265,stats", "hevc"},
        {"decode:rotate=90", "only for a video"},
        {"convert=gray,decode=h264,stats", "must come first"},
        {"decode=h264,stats[a];decode=vp9,stats[b]", "one video"}};
    const struct cubatch_job job = bytes_job("packet", 6);
    cubatch_pipeline *pipeline = NULL;
    cubatch_video *video = NULL;

    for (size_t i = 0; i < COUNT(texts); i++)
        assert_fails(cubatch_pipeline_open(gpu, texts[i][0], &pipeline), CUBATCH_BAD_PIPELINE,
                     texts[i][1]);
    assert_fails(cubatch_run(gpu, "decode=h264,stats", &job, NULL), CUBATCH_BAD_REQUEST,
                 "cubatch_video_send");
    pipeline = open_pipeline(gpu, "stats");
    assert_fails(cubatch_video_open(pipeline, &video), CUBATCH_BAD_PIPELINE, "decode=h264");
    cubatch_pipeline_close(pipeline);

    struct playback *playback = playback_open(gpu, "decode=h264,stats");
    assert_fails(cubatch_video_open(playback->pipeline, &video), CUBATCH_BAD_REQUEST, "already");
    assert_fails(
        cubatch_video_send(playback->video, &(struct cubatch_packet){.data = "", .size = 17 * MIB}),
        CUBATCH_LIMIT, "16777216");
    assert_fails(cubatch_video_send(playback->video, &(struct cubatch_packet){.size = 1}),
                 CUBATCH_BAD_REQUEST, "NULL");
    assert_fails(cubatch_video_send(playback->video, &(struct cubatch_packet){.flags = 8}),
                 CUBATCH_BAD_REQUEST, "reserved");
    playback_send(playback, &(struct cubatch_packet){.data = "x", .size = 1, .matrix = 9});
    playback_send(playback, NULL);
    assert_contains(playback->message, "matrix");
    playback_close(playback);
}

static int connect_once(void **state)
{
    (void)state;
    gpu = connect_to(&fixture_daemon);
    return 0;
}

static int leave_nothing(void **state)
{
    (void)state;
    cubatch_close(gpu);
    assert_status_becomes(&fixture_daemon, "video", "streams", 0);
    assert_status_becomes(&fixture_daemon, "video", "bytes", 0);
    return 0;
}

#define CONNECTED(test) cmocka_unit_test_setup_teardown(test, connect_once, leave_nothing)

FIXTURE_MAIN(CONNECTED(each_codec_gives_the_frames_of_ffmpeg),
             CONNECTED(av1_gives_the_frames_of_ffmpeg),
             CONNECTED(the_options_override_the_stream_and_the_stream_overrides_the_packet),
             CONNECTED(frames_come_out_upright), CONNECTED(a_change_of_size_loses_no_frame),
             CONNECTED(a_live_stream_is_not_held_back_and_starts_at_a_keyframe),
             CONNECTED(damage_marks_the_frames_up_to_the_next_keyframe),
             CONNECTED(garbage_harms_no_later_video_on_the_same_decoder),
             CONNECTED(a_hidden_or_failed_frame_leaves_the_later_ones_whole),
             CONNECTED(mistakes_are_named))
