#include "tests/support/jpeg_batch.h"

#include "proto/bounds.h"
#include "tests/support/check.h"

#define GUARD_BYTES 4096U
#define GUARD 0xA5

static uint64_t picture_bytes(const struct test_jpeg *file)
{
    return (uint64_t)file->header.width * file->header.height * file->header.channels;
}

static void compare(const struct test_jpeg *file, const uint8_t *picture,
                    struct jpeg_outcome *outcome)
{
    const uint64_t size = picture_bytes(file);
    uint8_t *expected = test_jpeg_read(file);
    uint64_t total = 0;

    outcome->is_damaged = !expected;
    for (uint64_t i = 0; i < size; i++) {
        const int difference = expected ? abs(picture[i] - expected[i]) : 0;

        if (difference > outcome->worst_difference)
            outcome->worst_difference = difference;
        total += (uint64_t)difference;
        outcome->checksum = outcome->checksum * 31 + picture[i];
    }
    outcome->mean_difference = (double)total / (double)size;
    free(expected);
}

static bool are_guards(const uint8_t *from, const uint8_t *to)
{
    while (from < to && *from == GUARD)
        from++;
    return from == to;
}

void jpeg_batch_run(struct backend *backend, struct engine *engine, unsigned lane,
                    struct engine_batch *batch, const struct test_jpeg *files,
                    struct jpeg_outcome *outcomes)
{
    uint64_t starts[ENGINE_ITEMS_MAX + 1] = {GUARD_BYTES};
    uint8_t *device = NULL;
    struct error error;

    for (uint32_t i = 0; i < batch->count; i++)
        starts[i + 1] = starts[i] + round_up(picture_bytes(&files[i]) + GUARD_BYTES, 256);

    const uint64_t size = max_u64(starts[batch->count], SLAB_GRANULE_BYTES);
    uint8_t *host = memset(required(malloc(size)), GUARD, size);
    if (backend->calls->allocate(backend, size, &device, &error) ||
        backend->calls->copy_now(backend, device, host, size, &error))
        abort();
    for (uint32_t i = 0; i < batch->count; i++) {
        batch->items[i].file = files[i].bytes;
        batch->items[i].file_bytes = files[i].size;
        batch->items[i].header = files[i].header;
        batch->items[i].out = device + starts[i];
    }
    nvjpeg_engine.run(engine, lane, batch);
    if (backend->calls->copy_now(backend, host, device, size, &error) ||
        backend->calls->release(backend, device, &error)) {
        print_error("%s\n", error.message);
        abort();
    }
    for (uint32_t i = 0; i < batch->count; i++) {
        const uint8_t *picture = host + starts[i];

        outcomes[i] = (struct jpeg_outcome){
            .kept_guards = are_guards(picture - GUARD_BYTES, picture) &&
                           are_guards(picture + picture_bytes(&files[i]), host + starts[i + 1])};
        if (!batch->items[i].error.status)
            compare(&files[i], picture, &outcomes[i]);
    }
    free(host);
}
