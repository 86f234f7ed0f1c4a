#include "client/cli/formats/sink.h"

#include "client/cli/formats/frame.h"
#include "proto/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum sink_kind sink_kind_named(const char *name)
{
    static const char *const names[] = {"bin", "npy",   "y4m", "pgm", "ppm", "pnm",
                                        "jpg", "mjpeg", "raw", "f32", "f16"};

    name = strcasecmp(name, "jpeg") == 0 ? "jpg" : strcasecmp(name, "mjpg") == 0 ? "mjpeg" : name;
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (strcasecmp(name, names[i]) == 0)
            return i > SINK_NONE && i < SINK_RAW ? (enum sink_kind)i : SINK_RAW;
    return frame_format(name) && frame_format(name) <= CUBATCH_BGR ? SINK_RAW : SINK_NONE;
}

static bool is_image(const struct cubatch_layout *shape)
{
    return shape->format >= CUBATCH_GRAY && shape->format <= CUBATCH_BGR;
}

static bool holds_images(enum sink_kind kind)
{
    return kind >= SINK_Y4M && kind <= SINK_PNM;
}

/* Returns false unless the result is a tensor or an array, whose type and axes the daemon gives. */
static bool take_layout(struct sink *sink, const struct input *input)
{
    static const char kinds[] = {
        [CUBATCH_TYPE_U8] = 'u',  [CUBATCH_TYPE_I8] = 'i',  [CUBATCH_TYPE_U16] = 'u',
        [CUBATCH_TYPE_I16] = 'i', [CUBATCH_TYPE_U32] = 'u', [CUBATCH_TYPE_I32] = 'i',
        [CUBATCH_TYPE_U64] = 'u', [CUBATCH_TYPE_I64] = 'i', [CUBATCH_TYPE_F16] = 'f',
        [CUBATCH_TYPE_F32] = 'f', [CUBATCH_TYPE_F64] = 'f'};
    const struct cubatch_layout *shape = &sink->shape;
    struct array *array = &sink->array;

    if (is_image(shape) || shape->type >= sizeof kinds ||
        !(input->has_axes || (input->job.width && shape->rank) ||
          (input->has_model && shape->format == CUBATCH_ARRAY)))
        return false;
    *array = (struct array){.kind = kinds[shape->type],
                            .item_bytes = type_infos[shape->type].bytes,
                            .rank = sink->is_series};
    for (unsigned i = 0; i < shape->rank; i++)
        array->shape[array->rank++] = shape->dimensions[i];
    sink->counts_first_axis = sink->is_series;
    return true;
}

static void shape_array(struct sink *sink, const struct input *input)
{
    const struct cubatch_layout *shape = &sink->shape;
    const bool half = shape->format == CUBATCH_TENSOR_F16;
    const bool floats = half || shape->format == CUBATCH_TENSOR_F32 || shape->format == CUBATCH_F32;
    struct array *array = &sink->array;

    if (take_layout(sink, input))
        return;
    /* If the pipeline does not change the length of plain data, the output has the input's axes. */
    if (input->kind == INPUT_NPY && !shape->width && !input->job.width &&
        floats == (input->job.format == CUBATCH_F32) && shape->size == input->item_bytes) {
        *array = input->array;
        if (input->is_video && !sink->is_series)
            memmove(array->shape, array->shape + 1, --array->rank * sizeof array->shape[0]);
        return;
    }
    *array = (struct array){.kind = floats ? 'f' : 'u',
                            .item_bytes = half     ? 2
                                          : floats ? 4
                                                   : 1,
                            .rank = sink->is_series};
    sink->counts_first_axis = sink->is_series || !shape->width;
    if (!shape->width) {
        array->shape[array->rank++] = shape->size / array->item_bytes;
        return;
    }
    if (floats)
        array->shape[array->rank++] = shape->channels;
    array->shape[array->rank++] = shape->height;
    array->shape[array->rank++] = shape->width;
    if (!floats && shape->channels > 1)
        array->shape[array->rank++] = shape->channels;
}

static bool check_npy_type(const struct cubatch_layout *shape, const char *path,
                           struct problem *problem)
{
    return shape->type != CUBATCH_TYPE_BF16 ||
           fail(problem, "cannot write %s: the result is bfloat16, which NumPy lacks; use .raw",
                path);
}

static bool write_text(struct sink *sink, const char *text, struct problem *problem)
{
    return outfile_write(&sink->file, text, strlen(text), problem);
}

bool sink_create(struct sink *sink, const char *path, enum sink_kind kind,
                 const struct input *input, bool is_series, const struct cubatch_layout *shape,
                 struct problem *problem)
{
    const bool is_gray = shape->format == CUBATCH_GRAY;

    *sink = (struct sink){.kind = kind == SINK_PNM ? is_gray ? SINK_PGM : SINK_PPM : kind,
                          .is_series = is_series,
                          .file.fd = -1,
                          .name = input->source.name,
                          .shape = *shape};
    if (holds_images(kind) && !is_image(shape))
        return fail(problem,
                    "cannot write %s: it holds 8-bit images, which the pipeline does not make; use "
                    ".npy or .raw",
                    path);
    if (kind == SINK_PGM && !is_gray)
        return fail(
            problem,
            "cannot write %s: it holds gray; end the pipeline with convert=gray, or use .ppm",
            path);
    if ((kind == SINK_NPY && !check_npy_type(shape, path, problem)) ||
        !outfile_create(&sink->file, path, kind == SINK_NPY, problem))
        return false;
    if (kind == SINK_NPY) {
        shape_array(sink, input);
        return npy_write_header(&sink->file, &sink->array, problem);
    }
    /* The header waits for the first frame, because standard output cannot take it back. */
    if (kind == SINK_Y4M)
        (void)snprintf(sink->y4m_header, sizeof sink->y4m_header,
                       Y4M_MAGIC "W%u H%u F%s Ip A1:1 %s\n", shape->width, shape->height,
                       *input->rate ? input->rate : "25:1",
                       is_gray ? "Cmono" : "C444 XCOLORRANGE=LIMITED");
    return true;
}

bool sink_create_row(struct sink *sink, struct stack *stack, uint64_t row,
                     const struct input *input, const struct cubatch_layout *shape,
                     struct problem *problem)
{
    *sink = (struct sink){.kind = SINK_NPY,
                          .is_series = input->is_video,
                          .file.fd = -1,
                          .shape = *shape,
                          .stack = stack,
                          .row = row,
                          .name = input->source.name};
    if (!check_npy_type(shape, stack->file.path, problem))
        return false;
    shape_array(sink, input);
    return !sink->counts_first_axis ||
           outfile_create(&sink->file, stack->file.is_standard ? "-" : stack->file.path, true,
                          problem);
}

static bool write_y4m_header(struct sink *sink, struct problem *problem)
{
    const bool written = write_text(sink, sink->y4m_header, problem);

    sink->y4m_header[0] = '\0';
    return written;
}

/* Converts an image to RGB for PPM. For y4m, it converts to BT.601 planes in limited range, which
 * is what players assume. */
static void convert(const struct sink *sink, const uint8_t *in, uint8_t *out)
{
    const uint64_t count = (uint64_t)sink->shape.width * sink->shape.height;
    const size_t green = sink->shape.channels / 2;
    const size_t red = sink->shape.format == CUBATCH_BGR ? 2 : 0;

    for (uint64_t i = 0; i < count; i++, in += sink->shape.channels) {
        const int r = in[red];
        const int g = in[green];
        const int b = in[2 * green - red];

        if (sink->kind == SINK_PPM) {
            memcpy(out + 3 * i, (uint8_t[]){(uint8_t)r, (uint8_t)g, (uint8_t)b}, 3);
            continue;
        }
        out[i] = (uint8_t)((16829 * r + 33039 * g + 6416 * b + (33 << 15)) >> 16);
        out[count + i] = (uint8_t)((-9714 * r - 19070 * g + 28784 * b + (257 << 15)) >> 16);
        out[2 * count + i] = (uint8_t)((28784 * r - 24103 * g - 4681 * b + (257 << 15)) >> 16);
    }
}

static bool append_image(struct sink *sink, const uint8_t *data, uint64_t size,
                         struct problem *problem)
{
    const struct cubatch_layout *shape = &sink->shape;
    char header[64] = "FRAME\n";

    if (sink->kind != SINK_Y4M)
        (void)snprintf(header, sizeof header, "P%d\n%u %u\n255\n", sink->kind == SINK_PGM ? 5 : 6,
                       shape->width, shape->height);
    if (shape->format != (sink->kind == SINK_PPM ? CUBATCH_RGB : CUBATCH_GRAY)) {
        size = (uint64_t)shape->width * shape->height * 3;
        if (!sink->converted && !(sink->converted = malloc(size)))
            return fail(problem, "out of memory");
        convert(sink, data, sink->converted);
        data = sink->converted;
    }
    return write_text(sink, header, problem) && outfile_write(&sink->file, data, size, problem);
}

static bool is_same_shape(const struct cubatch_layout *a, const struct cubatch_layout *b)
{
    return a->size == b->size && a->format == b->format && a->type == b->type &&
           a->width == b->width && a->height == b->height && a->rank == b->rank &&
           memcmp(a->dimensions, b->dimensions, a->rank * sizeof a->dimensions[0]) == 0;
}

static bool admit_shape(struct sink *sink, const struct cubatch_layout *layout,
                        struct problem *problem)
{
    const struct cubatch_layout *first = &sink->shape;
    char change[96] = "shape or colour format";

    if (!sink->is_series || layout->format == CUBATCH_JPEG || is_same_shape(first, layout))
        return true;
    /* Each image in these files has a header of its own. */
    if (sink->kind == SINK_PPM || (sink->kind == SINK_PGM && layout->format == CUBATCH_GRAY)) {
        sink->shape = *layout;
        free(sink->converted);
        sink->converted = NULL;
        return true;
    }
    if (first->width != layout->width || first->height != layout->height)
        (void)snprintf(change, sizeof change, "size from %ux%u to %ux%u", first->width,
                       first->height, layout->width, layout->height);
    return fail(problem,
                "cannot write %s: the frames of %s change their %s, and it holds frames of one "
                "shape; make them alike, as convert=rgb,resize=640x360 does, or put {frame} in -o",
                sink->stack ? sink->stack->file.path : sink->file.path, sink->name, change);
}

bool sink_append(struct sink *sink, const struct cubatch_layout *layout, const uint8_t *data,
                 uint32_t count, struct problem *problem)
{
    const uint64_t offset = sink->bytes;
    const uint64_t size = layout->size;

    if (!admit_shape(sink, layout, problem))
        return false;
    sink->bytes += count * size;
    if (sink->stack && !sink->counts_first_axis)
        return stack_admit(sink->stack, sink->name, &sink->array, problem) &&
               stack_write(sink->stack, sink->row, offset, data, count * size, problem);
    if (!holds_images(sink->kind))
        return outfile_write(&sink->file, data, count * size, problem);
    if (!write_y4m_header(sink, problem))
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (!append_image(sink, data + i * size, size, problem))
            return false;
    return true;
}

static bool commit_row(struct sink *sink, struct problem *problem)
{
    char chunk[1 << 16];

    if (!stack_admit(sink->stack, sink->name, &sink->array, problem))
        return false;
    for (uint64_t at = 0; at < sink->file.written; at += sizeof chunk) {
        const size_t size = min_u64(sizeof chunk, sink->file.written - at);

        if (!outfile_read_at(&sink->file, at, chunk, size, problem) ||
            !stack_write(sink->stack, sink->row, at, chunk, size, problem))
            return false;
    }
    return true;
}

bool sink_commit(struct sink *sink, struct problem *problem)
{
    if (sink->counts_first_axis) {
        sink->array.shape[0] = 1;
        sink->array.shape[0] = sink->bytes / array_bytes(&sink->array);
    }
    if (sink->stack)
        return commit_row(sink, problem);
    if (sink->counts_first_axis && (!outfile_rewind(&sink->file, problem) ||
                                    !npy_write_header(&sink->file, &sink->array, problem)))
        return false;
    return write_y4m_header(sink, problem) && outfile_commit(&sink->file, problem);
}

void sink_close(struct sink *sink)
{
    outfile_close(&sink->file);
    free(sink->converted);
}
