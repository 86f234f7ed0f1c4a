#include "client/cli/formats/input_array.h"

#include "client/cli/formats/frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Writes a description such as "float64 3x4". */
static void describe(const struct array *array, char *text, size_t size)
{
    const char *kind = array->kind == 'f'   ? "float"
                       : array->kind == 'c' ? "complex"
                       : array->kind == 'u' ? "uint"
                                            : "int";
    size_t length =
        (size_t)(array->kind == 'b' ? snprintf(text, size, "bool")
                                    : snprintf(text, size, "%s%u", kind, 8 * array->item_bytes));

    for (unsigned i = 0; i < array->rank && length < size; i++)
        length += (size_t)snprintf(text + length, size - length, "%c%" PRIu64, i ? 'x' : ' ',
                                   array->shape[i]);
}

/* Returns whether the axes from `first` on are those of an image. If so, it sets the job's format
 * and size. */
static bool take_as_image(const struct array *array, unsigned first, struct cubatch_job *job)
{
    const uint64_t *axes = array->shape + first;
    const uint64_t channels = array->rank == first + 3 ? axes[2] : array->rank == first + 2;

    if (array->item_bytes != 1 || array->kind == 'i' || (channels != 1 && channels != 3) ||
        axes[0] - 1 >= SIDE_MAX || axes[1] - 1 >= SIDE_MAX)
        return false;
    *job = (struct cubatch_job){.format = channels == 3 ? CUBATCH_RGB : CUBATCH_GRAY,
                                .width = (uint32_t)axes[1],
                                .height = (uint32_t)axes[0]};
    return true;
}

static bool take_as_data(struct input *input, const struct input_settings *settings,
                         struct problem *problem)
{
    const struct array *array = &input->array;
    const bool is_f32 = array->kind == 'f' && array->item_bytes == sizeof(float);
    char text[128];

    describe(array, text, sizeof text);
    if (!settings->takes_bytes)
        return fail(
            problem, "%s is %s, and an image is uint8 HxW or HxWx3%s", input->source.name, text,
            array->rank == 3 && !settings->frames ? "; for a video of gray frames, add --frames"
                                                  : "");
    if (settings->needs_floats && !is_f32)
        return fail(problem,
                    "%s is %s, and the pipeline takes float32: save it after astype(np.float32)",
                    input->source.name, text);
    input->job.format = is_f32 ? CUBATCH_F32 : CUBATCH_BYTES;
    input->in_pieces = !input->is_video && !settings->needs_whole;
    return true;
}

bool input_begin_array(struct input *input, const struct input_settings *settings,
                       struct problem *problem)
{
    struct source *source = &input->source;
    const struct array *array = &input->array;

    if (!npy_read_header(source, &input->array, problem))
        return false;
    input->is_video =
        settings->frames || (array->rank == 4 && take_as_image(array, 1, &input->job));
    if (input->is_video && array->rank == 0)
        return fail(problem, "%s is one number, with no axis for --frames", source->name);
    if (!take_as_image(array, input->is_video, &input->job) &&
        !take_as_data(input, settings, problem))
        return false;

    struct array item = *array;
    const uint64_t total = array_bytes(array);
    item.shape[0] = input->is_video ? 1 : item.shape[0];
    input->item_bytes = input->in_pieces && total > PIECE_BYTES ? PIECE_BYTES : array_bytes(&item);
    if (input->is_video && input->item_bytes == 0)
        return fail(problem, "the frames of %s are empty", source->name);
    input->items_max =
        input->is_video ? array->shape[0] : total / PIECE_BYTES * input->in_pieces + 1;
    if (!npy_expect(source, array->transposed || total == 0 ? total : input->item_bytes, problem))
        return false;
    if (!array->transposed)
        return true;
    input->loaded = malloc(total + 1);
    return input->loaded
               ? npy_read_array(source, array, input->loaded, problem)
               : fail(problem, "%s is in Fortran order, and too large to turn round in memory",
                      source->name);
}

bool input_read_array(struct input *input, void *data, uint64_t *size, bool *got,
                      struct problem *problem)
{
    const uint64_t offset = input->array_read;
    const uint64_t left = array_bytes(&input->array) - offset;

    *size = left < input->item_bytes ? left : input->item_bytes;
    *got = left || (input->items_read == 0 && !input->is_video);
    input->array_read += *size;
    if (!input->loaded)
        return npy_read_items(&input->source, &input->array, data, *size, offset, problem);
    memcpy(data, input->loaded + offset, *size);
    return true;
}
