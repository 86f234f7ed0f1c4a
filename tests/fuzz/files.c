/* A file, as cubatch run reads it. The first byte picks its kind and the options. */
#include "client/cli/formats/input_array.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

/* What a pipe's header may claim unproven, and room for the rest. */
#define ITEM_BYTES_MAX (UINT64_C(8) * 32 << 20)
#define STACK_MAX 5U

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"a.y4m", "a.npy", "a.pnm", "a.nv12"};
    const unsigned choice = size ? data[0] : 0;
    const struct input_settings settings = {.frames = choice & 4,
                                            .takes_bytes = choice & 8,
                                            .needs_floats = choice & 16,
                                            .takes_type = choice & 64,
                                            .needs_type = choice & 64,
                                            .raw = {.width = 3, .height = 2}};
    const size_t length = size ? size - 1 : 0;
    const int fd = memfd_create("input", 0);
    struct problem problem = {""};
    struct input input = {0};

    require(fd >= 0 && pwrite(fd, data + (size > 0), length, 0) == (ssize_t)length &&
            source_adopt(&input.source, "input", fd, &problem));
    input.source.is_file &= !(choice & 32);

    bool read = input_begin(&input, names[choice % 4], &settings, &problem);
    const uint64_t room = read && input.items_max ? input.item_bytes : 0;
    /* No header is given more memory than its file could fill, at eight pixels a byte. */
    require(room <= (input.source.is_file && !input.loaded ? 8 * length : ITEM_BYTES_MAX));

    const bool is_stacked =
        read && (choice & 128) && input.kind == INPUT_NPY && input.is_video && room <= length;
    uint8_t *item = malloc(room * (is_stacked ? STACK_MAX : 1) + 1);
    for (bool got = true; read && got;) {
        uint64_t item_size = 0;

        input.stack = is_stacked ? input_frames_ready(&input, STACK_MAX) : 0;
        read = input_read(&input, item + 1, &item_size, &got, &problem);
        require(!read ||
                (input.items_read <= input.items_max &&
                 (!got || (is_stacked ? item_size == room * input.stack : item_size <= room))));
    }
    require(read || strstr(problem.text, "input"));
    free(item);
    input_close(&input);
    return 0;
}
