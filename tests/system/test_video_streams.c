/* Videos that change their configuration, have no keyframes, or miss packets and deadlines. */
#include "tests/support/fixture.h"
#include "tests/support/playback.h"

#include <libavcodec/avcodec.h>
#include <signal.h>

#define H264 "decode=h264,stats"

static cubatch *gpu;

TEST(a_new_configuration_loses_no_frame_that_the_decoder_held_back)
{
    struct clip clip = test_clip("h264.mp4");
    struct playback *once = play(gpu, H264, &clip);

    test_clip_append(&clip, "h264_422.mkv");
    test_clip_append(&clip, "h264.mp4");

    struct playback *joined = play(gpu, H264, &clip);
    assert_int_equal(joined->count, 50 + 14 + 50);
    assert_same_frames(joined->frames, once->frames, 50);
    assert_int_equal(joined->frames[63].picture.format, CUBATCH_I422);
    assert_same_frames(joined->frames + 64, once->frames, 50);
    playback_close(joined);
    playback_close(once);
    clip_free(&clip);
}

TEST(a_sound_configuration_replaces_a_damaged_one)
{
    static const uint8_t damaged[32] = {1, 1, 1, 1, [21] = 3, 1, 33, 0, 1, 200};
    struct clip clip = test_clip("hevc.mp4");
    struct playback *playback = playback_open(gpu, "decode=hevc,stats");

    playback_send(playback, &(struct cubatch_packet){.data = damaged,
                                                     .size = sizeof damaged,
                                                     .flags = CUBATCH_PACKET_CONFIG});
    playback_finish(playback, &clip, 0);
    assert_int_equal(playback->frames[0].status, CUBATCH_BAD_DATA);
    assert_contains(playback->message, "configuration is damaged");
    assert_int_equal(playback->count, 1 + 50);
    playback_close(playback);
    clip_free(&clip);
}

TEST(a_stream_with_intra_refresh_can_be_joined)
{
    struct clip clip = test_clip("refresh.h264");
    struct playback *whole = play(gpu, H264, &clip);
    struct playback *joined = playback_open(gpu, H264);

    playback_finish(joined, &clip, 5);
    assert_in_range(joined->count, 20, 38);
    assert_same_frames(joined->frames, whole->frames + 50 - joined->count, joined->count);
    playback_close(joined);
    playback_close(whole);
    clip_free(&clip);
}

TEST(each_codec_is_whole_again_from_the_keyframe_after_damage)
{
    static const char *const names[][2] = {{"h264_10.mkv", H264},
                                           {"hevc.mp4", "decode=hevc,stats"},
                                           {"vp8.webm", "decode=vp8,stats"},
                                           {"vp9.webm", "decode=vp9,stats"},
                                           {"av1.mkv", "decode=av1,stats"},
                                           {"mpeg2.ts", "decode=mpeg2,stats"},
                                           {"mpeg4.mp4", "decode=mpeg4,stats"}};
    uint64_t seed = 3;

    for (size_t n = 0; n < COUNT(names); n++) {
        if (strcmp(names[n][0], "av1.mkv") == 0 && !avcodec_find_decoder_by_name("libdav1d"))
            continue;

        struct clip clip = test_clip(names[n][0]);
        struct playback *whole = play(gpu, names[n][1], &clip);
        const size_t tail = whole->count - 12;

        for (size_t i = 3; i < 7; i++) {
            const uint32_t size = (uint32_t)clip.packets[i].size;
            const uint32_t at = random_below(&seed, size);

            random_fill(&seed, (uint8_t *)clip.packets[i].data + at, size - at);
        }

        struct playback *damaged = play(gpu, names[n][1], &clip);
        assert_in_range(damaged->count, tail, whole->count);
        assert_same_frames(damaged->frames + damaged->count - tail + 1, whole->frames + 13,
                           tail - 1);
        playback_close(damaged);
        playback_close(whole);
        clip_free(&clip);
    }
}

TEST(a_keyframe_has_the_mark_if_no_frame_before_it_has)
{
    struct clip clip = test_clip("vp9.webm");

    memset((void *)clip.packets[11].data, 0, clip.packets[11].size);

    struct playback *playback = play(gpu, "decode=vp9,stats", &clip);
    assert_int_equal(playback->count, 49);
    for (size_t i = 0; i < playback->count; i++)
        assert_int_equal(!!(playback->frames[i].flags & CUBATCH_DAMAGED_FRAME), i == 11);
    playback_close(playback);
    clip_free(&clip);
}

TEST(an_empty_packet_passes_its_damage_on)
{
    struct clip clip = test_clip("live.h264");
    struct playback *playback = playback_open(gpu, H264);

    playback_send(playback, clip.packets);
    playback_send(playback, &(struct cubatch_packet){.flags = CUBATCH_PACKET_DAMAGED});
    playback_send(playback, &(struct cubatch_packet){0});
    playback_finish(playback, &clip, 1);
    assert_int_equal(playback->count, 50);
    for (size_t i = 0; i < 50; i++)
        assert_int_equal(!!(playback->frames[i].flags & CUBATCH_DAMAGED_FRAME), i >= 1 && i < 12);
    playback_close(playback);
    clip_free(&clip);
}

TEST(a_missed_deadline_drops_only_the_results_of_its_frame)
{
    struct clip clip = test_clip("live.h264");
    struct playback *whole = play(gpu, H264, &clip);
    struct playback *late = playback_open(gpu, H264);
    const pid_t worker = worker_of(&fixture_daemon);

    /* After these, each of the video's jobs has its regions, so sending needs no worker. */
    for (size_t i = 0; i < 6; i++)
        playback_send(late, &clip.packets[i]);
    playback_wait(late);
    clip.packets[6].deadline_ms = 1;
    assert_int_equal(kill(worker, SIGSTOP), 0);
    sleep_ms(50);
    playback_send(late, &clip.packets[6]);
    sleep_ms(10);
    assert_int_equal(kill(worker, SIGCONT), 0);
    playback_finish(late, &clip, 7);
    assert_int_equal(late->count, 50);
    assert_int_equal(late->frames[6].status, CUBATCH_EXPIRED);
    assert_same_frames(late->frames + 7, whole->frames + 7, 43);
    playback_close(late);
    playback_close(whole);
    clip_free(&clip);
}

static int connect_once(void **state)
{
    (void)state;
    gpu = connect_to(&fixture_daemon);
    return 0;
}

static int disconnect(void **state)
{
    (void)state;
    cubatch_close(gpu);
    return 0;
}

#define CONNECTED(test) cmocka_unit_test_setup_teardown(test, connect_once, disconnect)

FIXTURE_MAIN(CONNECTED(a_new_configuration_loses_no_frame_that_the_decoder_held_back),
             CONNECTED(a_sound_configuration_replaces_a_damaged_one),
             CONNECTED(a_stream_with_intra_refresh_can_be_joined),
             CONNECTED(each_codec_is_whole_again_from_the_keyframe_after_damage),
             CONNECTED(a_keyframe_has_the_mark_if_no_frame_before_it_has),
             CONNECTED(an_empty_packet_passes_its_damage_on),
             CONNECTED(a_missed_deadline_drops_only_the_results_of_its_frame))
