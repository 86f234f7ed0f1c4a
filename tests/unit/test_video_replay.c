/* Compares decoders that start in the middle of a video with one that starts at its beginning. */
#include "kernels/engines/video/stream.h"
#include "proto/util/shm.h"
#include "tests/support/check.h"
#include "tests/support/playback.h"

static const struct {
    const char *name;
    enum video_codec codec;
} clips[] = {{"h264.mp4", CODEC_h264},  {"live.h264", CODEC_h264}, {"hevc.mp4", CODEC_hevc},
             {"vp9.webm", CODEC_vp9},   {"av1.mkv", CODEC_av1},    {"mpeg2.ts", CODEC_mpeg2},
             {"mpeg4.mp4", CODEC_mpeg4}};

static const struct cubatch_packet drain;
static struct backend *backend;

struct decoder {
    struct packet_log *log;
    struct video_stream *stream;
    size_t count;
    struct played_frame frames[PLAYED_MAX];
    size_t entry_frame;    /* the index in `frames` of the last entry point */
    uint64_t entry_packet; /* the number of that frame's packet */
};

static struct packet_log *map_log(void)
{
    struct error error;
    void *log = NULL;
    int fd = -1;

    assert_false(shm_create("test", sizeof(struct packet_log), &fd, &error) ||
                 shm_map(fd, sizeof(struct packet_log), &log, &error));
    fd_close(&fd);
    return log;
}

static struct decoder *open_decoder(struct packet_log *log, enum video_codec codec)
{
    struct video_settings settings = {.backend = backend, .log = log, .pixels_max = UINT32_MAX};
    struct decoder *decoder = required(calloc(1, sizeof *decoder));

    settings.options[DECODE_CODEC].choice = codec;
    decoder->log = log;
    decoder->stream = required(video_stream_create(&settings));
    return decoder;
}

static void close_decoder(struct decoder *decoder)
{
    video_stream_destroy(decoder->stream);
    free(decoder);
}

static void keep_frame(struct decoder *decoder, const struct video_frame *frame)
{
    if (frame->is_entry_point) {
        decoder->entry_frame = decoder->count;
        decoder->entry_packet = frame->packet;
    }
    assert_true(decoder->count < PLAYED_MAX);
    decoder->frames[decoder->count++] =
        (struct played_frame){.time = frame->time,
                              .flags = frame->flags,
                              .checksum = checksum_add(1, frame->pixels, frame->shape.size)};
}

/* Logs the packet, lets the log drop those before `first_needed`, and takes every frame. No job has
 * committed, so a replay gives its frames again. */
static void decode(struct decoder *decoder, const struct cubatch_packet *packet,
                   uint64_t first_needed)
{
    struct video_task task = {.has_packet = true,
                              .packet = {.time = packet->time,
                                         .position = decoder->log->end,
                                         .size = (uint32_t)packet->size,
                                         .flags = (uint8_t)packet->flags},
                              .bytes = packet->data,
                              .wants_frame = true,
                              .first_needed = first_needed,
                              .allowed_bytes = UINT64_MAX};

    do {
        video_stream_run(decoder->stream, &task);
        if (task.error.status)
            fail_msg("%s", task.error.message);
        if (task.has_frame)
            keep_frame(decoder, &task.frame);
        task.has_packet = false;
    } while (task.has_frame);
}

static void decode_all(struct decoder *decoder, const struct clip *clip, size_t length)
{
    for (size_t i = 0; i < length; i++)
        decode(decoder, &clip->packets[i], 0);
    decode(decoder, &drain, 0);
}

static void check_ending(const char *name, enum video_codec codec, const struct clip *clip,
                         size_t length)
{
    struct packet_log *log = map_log();
    struct decoder *first = open_decoder(log, codec);
    struct decoder *second = open_decoder(log, codec);

    decode_all(first, clip, length);
    decode(second, &drain, first->entry_packet);

    const size_t wanted = first->count - first->entry_frame;
    assert_in_range(wanted, 1, 24);
    if (second->count < wanted)
        fail_msg("%s, ended after %zu packets, replays %zu of its last %zu frames", name, length,
                 second->count, wanted);
    assert_same_frames(second->frames + second->count - wanted, first->frames + first->entry_frame,
                       wanted);
    close_decoder(first);
    close_decoder(second);
    shm_unmap(log, sizeof *log);
}

TEST(a_replay_gives_every_later_frame_wherever_the_video_ends)
{
    for (size_t c = 0; c < COUNT(clips); c++) {
        struct clip clip = test_clip(clips[c].name);

        for (size_t length = 2; length <= clip.count; length++)
            check_ending(clips[c].name, clips[c].codec, &clip, length);
        clip_free(&clip);
    }
}

static const struct played_frame *find_frame(const struct decoder *decoder, int64_t time)
{
    for (size_t i = 0; i < decoder->count; i++)
        if (decoder->frames[i].time == time)
            return &decoder->frames[i];
    abort();
}

/* Every frame is as in the whole video, and none is missing from the first keyframe on. */
static void check_excerpt(const struct decoder *whole, const struct clip *clip, size_t first,
                          size_t end)
{
    struct packet_log *log = map_log();
    struct decoder *decoder = open_decoder(log, CODEC_h264);
    int64_t key_time = INT64_MAX;
    size_t wanted = 0;

    decode(decoder, &clip->packets[0], 0);
    for (size_t i = first; i < end; i++) {
        const int64_t time = clip->packets[i].time;

        decode(decoder, &clip->packets[i], 0);
        if (time < key_time && (find_frame(whole, time)->flags & FRAME_KEY))
            key_time = time;
        wanted += time >= key_time;
    }
    decode(decoder, &drain, 0);
    if (decoder->count != wanted)
        fail_msg("the packets from %zu up to %zu give %zu frames, and not %zu", first, end,
                 decoder->count, wanted);
    for (size_t i = 0; i < wanted; i++)
        assert_same_frames(&decoder->frames[i], find_frame(whole, decoder->frames[i].time), 1);
    close_decoder(decoder);
    shm_unmap(log, sizeof *log);
}

TEST(a_short_excerpt_of_an_open_gop_gives_its_whole_frames_and_no_others)
{
    struct packet_log *log = map_log();
    struct decoder *whole = open_decoder(log, CODEC_h264);
    struct clip clip = test_clip("h264.mp4");

    decode_all(whole, &clip, clip.count);
    for (size_t first = 1; first < clip.count; first++)
        for (size_t end = first + 1; end <= min_u64(first + 6, clip.count); end++)
            check_excerpt(whole, &clip, first, end);
    clip_free(&clip);
    close_decoder(whole);
    shm_unmap(log, sizeof *log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replay_gives_every_later_frame_wherever_the_video_ends),
        cmocka_unit_test(a_short_excerpt_of_an_open_gop_gives_its_whole_frames_and_no_others)};
    struct error error;

    if (backend_open_cpu(&backend, &error)) {
        print_error("%s\n", error.message);
        return EXIT_FAILURE;
    }

    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    backend->calls->close(backend);
    return failures != 0;
}
