#include "client/cli/formats/input.h"

#include "client/cli/formats/frame.h"
#include "client/cli/formats/input_array.h"
#include "client/cli/formats/input_video.h"
#include "client/cli/paths.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool choose_kind(struct input *input, const char *path,
                        const struct input_settings *settings, struct problem *problem)
{
    struct source *source = &input->source;
    bool is_y4m = has_extension(path, ".y4m");
    bool is_npy = has_extension(path, ".npy");
    bool is_pnm = has_extension(path, PNM_EXTENSIONS);
    /* A pipe's name says nothing about its format, so its first bytes decide. PNM's signature has
     * only two bytes, so it is not trusted if the input may be plain data. */
    const bool by_contents = !settings->kind && !is_y4m && !is_npy && !is_pnm &&
                             !settings->raw.width &&
                             (strcmp(path, "-") == 0 || !source->is_file || !settings->takes_bytes);

    if (by_contents &&
        (!source_starts_with(source, Y4M_MAGIC, &is_y4m, problem) ||
         !source_starts_with(source, NPY_MAGIC, &is_npy, problem) ||
         (!settings->takes_bytes && !pnm_comes_next(source, false, &is_pnm, problem))))
        return false;
    input->kind = settings->kind          ? settings->kind
                  : is_y4m                ? INPUT_Y4M
                  : is_npy                ? INPUT_NPY
                  : is_pnm                ? INPUT_PNM
                  : settings->raw.width   ? INPUT_RAW
                  : settings->takes_bytes ? INPUT_BYTES
                                          : INPUT_CODED;
    return true;
}

static bool begin_bytes(struct input *input, bool whole, struct problem *problem)
{
    const struct source *source = &input->source;

    input->in_pieces = !whole;
    /* For a small file, a piece is larger than the file, so that the first read finds its end. A
     * piece always holds a whole number of floats. */
    input->item_bytes = whole                                           ? source->size
                        : source->is_file && source->size < PIECE_BYTES ? (source->size | 3) + 1
                                                                        : PIECE_BYTES;
    if (source->is_file)
        input->items_max = source->size / input->item_bytes + 1;
    return !whole || source->is_file ||
           fail(problem,
                "a kernel, a model or softmax takes plain bytes whole, so %s must be a file that "
                "has some",
                source->name);
}

/* The caller has set the size and format in the input's job. */
static bool begin_frames(struct input *input, struct problem *problem)
{
    uint64_t available = 0;

    input->is_video = true;
    input->item_bytes = frame_bytes(&input->job);
    if (!source_expect(&input->source, input->item_bytes, &available, problem))
        return false;
    if (input->source.is_file || available < input->item_bytes)
        input->items_max =
            (input->source.is_file ? input->source.size : available) / input->item_bytes;
    return true;
}

static bool begin_raw(struct input *input, const char *path, const struct cubatch_job *raw,
                      struct problem *problem)
{
    const char *extension = path_extension(path);

    input->job = *raw;
    if (!raw->format)
        input->job.format = frame_format(extension + (*extension != '\0'));
    if (!input->job.format)
        return fail(problem, "give the --format of %s: " FRAME_FORMATS, input->source.name);
    return begin_frames(input, problem);
}

static bool begin_images(struct input *input, bool is_video, struct problem *problem)
{
    const struct pnm *pnm = &input->pnm;

    if (!pnm_read_header(&input->source, &input->pnm, problem))
        return false;
    input->job = (struct cubatch_job){.format = pnm->channels == 3 ? CUBATCH_RGB : CUBATCH_GRAY,
                                      .width = pnm->width,
                                      .height = pnm->height};
    input->is_video = is_video;
    input->item_bytes = frame_bytes(&input->job);
    input->items_max = is_video ? UINT64_MAX : 1;
    return true;
}

/* photo_inspect has found a single image. */
static bool begin_photo(struct input *input, const struct input_settings *settings,
                        struct problem *problem)
{
    const struct image_header *header = &input->photo.header;

    input->kind = INPUT_PHOTO;
    input->is_video = settings->frames;
    /* FFmpeg knows rare variants of these formats, but it may also fill in what is missing. */
    if (!photo_read_header(&input->source, &input->photo, problem))
        return !settings->decodes && !input->photo.is_cut_short &&
               input_decode_photo(input, problem);
    /* A palette has colours, even if they are all gray, as it does through FFmpeg. */
    input->needs_rgb = !settings->decodes && header->channels == 1 &&
                       (header->format == IMAGE_BMP || header->format == IMAGE_GIF);
    input->job = (struct cubatch_job){
        .format = header->channels == 3 || input->needs_rgb ? CUBATCH_RGB : CUBATCH_GRAY,
        .width = header->width,
        .height = header->height};
    input->item_bytes = input->photo.size;
    input->items_max = 1;
    return true;
}

static bool begin_for_decode_step(struct input *input, const struct input_settings *settings,
                                  struct problem *problem)
{
    if (!photo_inspect(&input->source, SEARCH_NONE, &input->photo, problem))
        return false;
    if (input->photo.size > PHOTO_BYTES_MAX)
        return fail(problem, "%s is larger than 1 GiB, which is too large for decode",
                    input->source.name);
    if (!input->photo.is_single)
        return fail(problem,
                    "%s is not a " PHOTO_FORMATS " file, which decode takes: leave that step out, "
                    "and the command adds it where it is needed",
                    input->source.name);
    return begin_photo(input, settings, problem);
}

static bool begin_video(struct input *input, const struct input_settings *settings, bool is_still,
                        struct problem *problem)
{
    input->is_video = settings->frames || !is_still;
    if (!input_begin_video(input, is_still, problem))
        return false;
    if (!*settings->codec || strcmp(settings->codec, input->video.info.codec) == 0)
        return true;
    input->source.is_hopeless = true;
    return fail(problem,
                "%s has the codec %s, and the pipeline starts with decode=%s: leave that step out, "
                "and the command adds the right one",
                input->source.name, input->video.info.codec, settings->codec);
}

static bool begin_coded(struct input *input, const char *path,
                        const struct input_settings *settings, struct problem *problem)
{
    const bool is_still = has_extension(path, STILL_EXTENSIONS);
    const enum photo_search search = settings->frames ? SEARCH_ALL
                                     : is_still       ? SEARCH_ADJACENT
                                                      : SEARCH_ANYWHERE;

    if (!photo_inspect(&input->source, search, &input->photo, problem))
        return false;
    if (input->photo.is_single && !has_extension(path, MJPEG_EXTENSIONS))
        return begin_photo(input, settings, problem);
    return begin_video(input, settings, is_still, problem);
}

bool input_begin(struct input *input, const char *path, const struct input_settings *settings,
                 struct problem *problem)
{
    input->items_max = UINT64_MAX;
    input->has_model = settings->has_model;
    if (*settings->codec)
        return begin_video(input, settings, false, problem);
    if (settings->decodes)
        return begin_for_decode_step(input, settings, problem);
    if (!choose_kind(input, path, settings, problem))
        return false;
    switch (input->kind) {
    case INPUT_CODED:
        return begin_coded(input, path, settings, problem);
    case INPUT_RAW:
        return begin_raw(input, path, &settings->raw, problem);
    case INPUT_Y4M:
        return y4m_read_header(&input->source, &input->job, input->rate, problem) &&
               begin_frames(input, problem);
    case INPUT_PNM:
        return begin_images(input, settings->frames, problem);
    case INPUT_NPY:
        return input_begin_array(input, settings, problem);
    default:
        return begin_bytes(input, settings->needs_whole, problem);
    }
}

bool input_open(struct input *input, const char *path, int fd,
                const struct input_settings *settings, struct problem *problem)
{
    *input = (struct input){0};
    return source_adopt(&input->source, source_name(path),
                        fd < 0 ? source_open_descriptor(path) : fd, problem) &&
           input_begin(input, path, settings, problem);
}

bool input_open_url(struct input *input, const char *url, const char *name, uint32_t timeout_ms,
                    const struct input_settings *settings, struct problem *problem)
{
    *input =
        (struct input){.source = {.name = name, .fd = -1, .url = url, .timeout_ms = timeout_ms},
                       .items_max = UINT64_MAX,
                       .has_model = settings->has_model};
    return begin_video(input, settings, false, problem);
}

bool input_rewind(struct input *input, const char *path, const struct input_settings *settings,
                  struct problem *problem)
{
    struct source *original = &input->source;

    if (!original->is_file)
        return fail(problem, "%s is not a file, so it cannot be read again", original->name);

    const struct source kept = *original;
    *original = (struct source){.name = kept.name, .fd = -1};
    input_close(input);
    *input = (struct input){.source = kept};
    return source_rewind(&input->source, problem) && input_begin(input, path, settings, problem);
}

void input_close(struct input *input)
{
    input_close_video(input);
    source_close(&input->source);
    free(input->loaded);
}

static bool read_frame(struct input *input, void *data, bool *got, struct problem *problem)
{
    struct source *source = &input->source;
    uint64_t count = 0;

    *got = true;
    if (input->kind == INPUT_Y4M && !y4m_read_marker(source, input->items_read, got, problem))
        return false;
    if (*got && !source_read_expected(source, data, input->item_bytes, &count, problem))
        return false;
    *got &= count || input->kind == INPUT_Y4M;
    if (*got && count < input->item_bytes)
        return fail(problem,
                    "frame %" PRIu64 " of %s is cut short: %" PRIu64 " of %" PRIu64 " bytes%s",
                    input->items_read, source->name, count, input->item_bytes,
                    input->kind == INPUT_RAW ? "; are --size and --format right?" : "");
    return true;
}

static bool read_image(struct input *input, void *data, bool *got, struct problem *problem)
{
    const struct pnm first = input->pnm;
    struct source *source = &input->source;

    *got = input->items_read == 0;
    if (!*got && !pnm_comes_next(source, true, got, problem))
        return false;
    if (!*got)
        return !input->is_video || source->start == source->end ||
               fail(problem, "frame %" PRIu64 " of %s does not start as an image does",
                    input->items_read, source->name);
    if (input->items_read && !input->is_video)
        return fail(problem, "%s has more than one image: take them as a video with --frames",
                    source->name);
    if (input->items_read && !pnm_read_header(source, &input->pnm, problem))
        return false;
    if (first.width != input->pnm.width || first.height != input->pnm.height ||
        first.channels != input->pnm.channels)
        return fail(problem, "frame %" PRIu64 " of %s differs from the first in size or colour",
                    input->items_read, source->name);
    return pnm_read_pixels(source, &input->pnm, data, problem);
}

static bool read_item(struct input *input, void *data, uint64_t *size, bool *got,
                      struct problem *problem)
{
    *size = input->item_bytes;
    switch (input->kind) {
    case INPUT_PNM:
        return read_image(input, data, got, problem);
    case INPUT_NPY:
        return input_read_array(input, data, size, got, problem);
    case INPUT_DECODED:
        return input_read_decoded(input, data, got, problem);
    case INPUT_PHOTO:
        *got = input->items_read == 0;
        return !*got || photo_read(&input->source, &input->photo, data, problem);
    case INPUT_BYTES:
        if (!source_read(&input->source, data, input->item_bytes, size, problem))
            return false;
        *got = *size || input->items_read == 0;
        return true;
    default:
        return read_frame(input, data, got, problem);
    }
}

bool input_read(struct input *input, void *data, uint64_t *size, bool *got, struct problem *problem)
{
    const bool read = read_item(input, data, size, got, problem);

    if (read && *got)
        input->items_read += input->stack ? input->stack : 1;
    return read;
}

bool input_has_ended(const struct input *input)
{
    return input->kind == INPUT_NPY
               ? input->array_read == array_bytes(&input->array)
               : input->source.at_end && input->source.start == input->source.end;
}
