/* Pinning in pieces, on a backend that is as strict as the driver. */
#include "daemon/worker/memory/pins.h"
#include "tests/support/check.h"
#include "tests/support/random.h"

#include <string.h>

#define PIECE_BYTES 100U
#define REGION_BYTES 950U

static uint8_t host[REGION_BYTES];
static uint8_t device[REGION_BYTES];
static unsigned pinned; /* a bit for each piece */
static unsigned pins_allowed;

static enum status pin(struct backend *backend, uint8_t *at, uint64_t size, uint8_t **reached,
                       struct error *error)
{
    (void)backend;
    assert_int_equal(size, min_u64(PIECE_BYTES, (uint64_t)(host + REGION_BYTES - at)));
    if (pins_allowed-- == 0)
        return failure_memory(error);
    pinned |= 1U << (at - host) / PIECE_BYTES;
    *reached = at;
    return STATUS_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the backend's type
static enum status unpin(struct backend *backend, uint8_t *at, struct error *error)
{
    (void)backend, (void)error;
    assert_int_equal((at - host) % PIECE_BYTES, 0);
    pinned ^= 1U << (at - host) / PIECE_BYTES;
    return STATUS_OK;
}

static void copy_all(const struct copy *copy)
{
    for (uint64_t row = 0; row < copy->rows; row++)
        memcpy(copy->to + row * copy->to_pitch, copy->from + row * copy->from_pitch,
               copy->row_bytes);
}

static enum status copy_within_a_piece(struct backend *backend, unsigned lane,
                                       const struct copy *copy, struct error *error)
{
    const bool downloads = (uintptr_t)copy->to - (uintptr_t)host < REGION_BYTES;
    const uint64_t first = (uint64_t)((downloads ? copy->to : copy->from) - host);
    const uint64_t last = first +
                          (copy->rows - 1) * (downloads ? copy->to_pitch : copy->from_pitch) +
                          copy->row_bytes - 1;

    (void)backend, (void)lane, (void)error;
    assert_int_equal(first / PIECE_BYTES, last / PIECE_BYTES);
    copy_all(copy);
    return STATUS_OK;
}

static const struct backend_calls calls = {.pin = pin, .unpin = unpin, .copy = copy_within_a_piece};
static struct backend strict = {.calls = &calls, .tuning.pin_bytes = PIECE_BYTES};

TEST(a_failure_leaves_no_piece_pinned)
{
    struct error error;

    for (unsigned allowed = 0; allowed <= 10; allowed++) {
        struct region region = {.host = host, .size = REGION_BYTES};
        enum status status = STATUS_OK;

        pins_allowed = allowed;
        while (!status && !region.device)
            status = pins_make_next(&region, &strict, &error);
        assert_int_equal(status, allowed < 10 ? STATUS_NO_MEMORY : 0);
        assert_int_equal(pinned, allowed < 10 ? 0 : 0x3FF);
        assert_true(region.device == (allowed < 10 ? NULL : host));
        while (region.device)
            assert_int_equal(pins_undo_next(&region, &strict, &error), STATUS_OK);
    }
    assert_int_equal(pinned, 0);
}

TEST(no_copy_crosses_a_seam)
{
    const struct region region = {.host = host, .device = host, .size = REGION_BYTES};
    uint8_t expected[REGION_BYTES];
    struct error error;
    uint64_t seed = 1;

    for (int round = 0; round < 20000; round++) {
        const uint64_t start = random_below(&seed, 300);
        const uint64_t row_bytes = 1 + random_below(&seed, round % 3 ? 40 : 300);
        const uint64_t pitch = row_bytes + random_below(&seed, 20);
        const uint64_t rows = 1 + random_below(&seed, (uint32_t)(640 / pitch));
        const struct copy up = {device, host + start, row_bytes, pitch, row_bytes, rows};
        const struct copy down = {host + start, device, pitch, row_bytes, row_bytes, rows};
        const struct copy *copy = round % 2 ? &up : &down;
        const uint8_t *changed = round % 2 ? device : host;
        struct copy plain = *copy;

        random_fill(&seed, host, REGION_BYTES);
        random_fill(&seed, device, REGION_BYTES);
        memcpy(expected, changed, REGION_BYTES);
        plain.to = expected + (copy->to - changed);
        copy_all(&plain);
        assert_int_equal(pins_copy(&region, &strict, 0, copy, &error), STATUS_OK);
        assert_memory_equal(changed, expected, REGION_BYTES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_failure_leaves_no_piece_pinned),
                                       cmocka_unit_test(no_copy_crosses_a_seam)};

    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
