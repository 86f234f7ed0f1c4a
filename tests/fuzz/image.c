/* An image file, as the scheduling thread reads its header and as the CPU's engine decodes it. */
#include "kernels/engines/engine.h"
#include "tests/fuzz/fuzz.h"

#define DECODED_BYTES_MAX 16384U

static const struct engine_item *decode(const uint8_t *data, size_t size,
                                        const struct image_header *header, uint8_t *out)
{
    static struct backend backend = {.info.backend = BACKEND_CPU};
    static struct engine *engine;
    static struct engine_batch batch = {.count = 1};
    struct error error;

    if (!engine)
        require(!image_engine.open(&backend, &(struct engine_settings){0}, &engine, &error));
    batch.items[0] =
        (struct engine_item){.file = data, .file_bytes = size, .header = *header, .out = out};
    image_engine.run(engine, 0, &batch);
    /* An empty batch frees the lane's buffers, so that the sanitizer sees their exact sizes. */
    batch.count = 0;
    image_engine.run(engine, 0, &batch);
    batch.count = 1;
    return &batch.items[0];
}

/* A pixel that a decoder left unwritten would show another client's data. */
static void decode_over_two_backgrounds(const uint8_t *data, size_t size,
                                        struct image_header *header, size_t bytes)
{
    uint8_t *first = calloc(bytes, 1);
    uint8_t *second = malloc(bytes);

    require(first && second);
    memset(second, 0xff, bytes);

    const struct engine_item *item = decode(data, size, header, first);

    if (item->error.status) {
        require_sound(&item->error);
        require(!strstr(item->error.message, "changed while"));
    } else {
        require(!decode(data, size, header, second)->error.status);
        require(memcmp(first, second, bytes) == 0);
    }
    free(first);
    free(second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct image_header header;
    struct error error;

    if (image_header_read(&header, data, size, &error)) {
        require_sound(&error);
        require(error.status == STATUS_BAD_DATA || error.status == STATUS_LIMIT ||
                error.status == STATUS_UNSUPPORTED);
        return 0;
    }
    require(header.format ==
            image_format_of(data, size < IMAGE_SIGNATURE_BYTES ? size : IMAGE_SIGNATURE_BYTES));
    require(header.width && header.width <= DIMENSION_MAX);
    require(header.height && header.height <= DIMENSION_MAX);
    require(header.channels == 1 || header.channels == 3);
    require(header.orientation >= 1 && header.orientation <= 8);
    require(!header.is_plain_jpeg || header.format == IMAGE_JPEG);

    uint64_t bytes = image_header_shape(&header).size;

    if (bytes <= DECODED_BYTES_MAX)
        decode_over_two_backgrounds(data, size, &header, bytes);
    return 0;
}
