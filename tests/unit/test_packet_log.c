/* The log of a video's packets, against a plain list of what went in. */
#include "kernels/engines/video/packet_log.h"
#include "proto/util/shm.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#include <sys/stat.h>

static struct packet_log *packets;
static int log_fd;
static uint8_t source[PACKET_BYTES_MAX + 256];
static uint8_t copy[PACKET_BYTES_MAX];

static int map_log(void **state)
{
    struct error error;
    uint64_t seed = 1;
    void *memory = NULL;

    (void)state;
    random_fill(&seed, source, sizeof source);
    assert_false(shm_create("test", sizeof *packets, &log_fd, &error) ||
                 shm_map(log_fd, sizeof *packets, &memory, &error));
    packets = memory;
    return 0;
}

static int unmap_log(void **state)
{
    (void)state;
    shm_unmap(packets, sizeof *packets);
    fd_close(&log_fd);
    return 0;
}

static void trim(uint64_t first)
{
    (void)log_begin_trim(packets, first);
    log_end_trim(packets);
}

/* A packet's bytes start at a place in `source` that follows from its number. */
static void append(uint32_t size, uint8_t flags)
{
    trim(log_first_with_room(packets, size));
    log_append(packets,
               &(struct packet){.position = 2 * packets->end, .size = size, .flags = flags},
               source + packets->end % 256);
}

static void check_packets(void)
{
    for (uint64_t number = log_start(packets)->first; number < packets->end; number++) {
        log_read(packets, log_packet(packets, number), copy);
        assert_true(memcmp(copy, source + number % 256, log_packet(packets, number)->packet.size) ==
                    0);
    }
}

TEST(a_full_log_drops_only_its_oldest_packets)
{
    uint64_t seed = 2;

    append(100, PACKET_CONFIG);
    for (unsigned i = 0; i < 30; i++) {
        append(i % 10 ? random_below(&seed, 5 * MIB) : PACKET_BYTES_MAX, 0);
        check_packets();
    }
    assert_in_range(log_start(packets)->first, 15, 30);
    for (unsigned i = 0; i < 3 * LOG_PACKETS; i++)
        append(random_below(&seed, 100), 0);
    check_packets();
    assert_in_range(packets->end - log_start(packets)->first, LOG_PACKETS / 2, LOG_PACKETS - 1);
    assert_int_equal(log_start(packets)->config.size, 100);
    assert_memory_equal(log_start(packets)->config.bytes, source, 100);
    assert_int_equal(log_next_position(packets), 2 * packets->end - 1);
}

TEST(dropped_packets_give_their_memory_back)
{
    struct stat facts;

    for (unsigned i = 0; i < 100; i++) {
        append(500000, 0);
        trim(packets->end - 1);
    }
    check_packets();
    assert_int_equal(fstat(log_fd, &facts), 0);
    assert_in_range((uint64_t)facts.st_blocks * 512, 0, 8 * MIB);
}

TEST(only_the_marks_of_committed_jobs_stay)
{
    static const uint64_t marks[] = {7, 8, MARK_DECODED, 0};

    for (unsigned i = 0; i < COUNT(marks); i++) {
        append(1, 0);
        log_packet(packets, i)->mark = marks[i];
    }
    log_unmark_from(packets, 7);
    for (unsigned i = 0; i < COUNT(marks); i++)
        assert_int_equal(log_packet(packets, i)->mark, i ? 0 : 7);
}

#define WITH_LOG(test) cmocka_unit_test_setup_teardown(test, map_log, unmap_log)

int main(void)
{
    const struct CMUnitTest tests[] = {WITH_LOG(a_full_log_drops_only_its_oldest_packets),
                                       WITH_LOG(dropped_packets_give_their_memory_back),
                                       WITH_LOG(only_the_marks_of_committed_jobs_stay)};

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
