#include "input.h"

#include "y4m.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define PIECE_BYTES (UINT64_C(2) << 20)

/* These have formats of their own, so taking them for plain bytes would mislead. */
static bool has_unread_format(const char *path)
{
    static const char *const extensions[] = {".npy", ".pgm", ".ppm", ".pnm"};

    for (size_t i = 0; i < sizeof extensions / sizeof extensions[0]; i++)
        if (strcasecmp(path_extension(path), extensions[i]) == 0)
            return true;
    return false;
}

bool input_open(struct input *input, const char *path, struct problem *problem)
{
    struct source *source = &input->source;

    *input = (struct input){.is_video = strcasecmp(path_extension(path), ".y4m") == 0};
    if (!source_open(source, path, problem))
        return false;
    if (has_unread_format(path))
        return fail(problem, "cannot read %s: the inputs are .y4m video and plain bytes, not %s",
                    path, path_extension(path));
    /* A pipe's name says nothing of what it carries. */
    if (!input->is_video && (strcmp(path, "-") == 0 || !source->is_file) &&
        !source_starts_with(source, Y4M_MAGIC, &input->is_video, problem))
        return false;
    if (!input->is_video) {
        /* More than a small file has, so that the first read finds its end; and whole floats. */
        input->item_bytes =
            source->is_file && source->size < PIECE_BYTES ? (source->size | 3) + 1 : PIECE_BYTES;
        return true;
    }
    return y4m_read_header(source, &input->job, &input->item_bytes, problem);
}

bool input_take_whole(struct input *input, struct problem *problem)
{
    if (input->is_video)
        return true;
    input->item_bytes = input->source.size;
    return input->source.is_file ||
           fail(problem, "a kernel takes plain bytes whole, so %s must be a file that has some",
                input->source.name);
}

void input_close(struct input *input)
{
    source_close(&input->source);
}

bool input_read(struct input *input, void *data, uint64_t *size, bool *got, struct problem *problem)
{
    *size = input->item_bytes;
    if (input->is_video) {
        if (!y4m_read_frame(&input->source, input->items_read, data, input->item_bytes, got,
                            problem))
            return false;
    } else {
        if (!source_read(&input->source, data, input->item_bytes, size, problem))
            return false;
        *got = *size || input->items_read == 0;
    }
    input->items_read += *got;
    return true;
}

uint64_t input_items_at_most(const struct input *input)
{
    if (!input->source.is_file)
        return UINT64_MAX;
    return input->source.size / input->item_bytes + !input->is_video;
}
