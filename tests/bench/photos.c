#include "tests/bench/photos.h"

#include "kernels/steps/element.h"
#include "tests/bench/programs.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* nvJPEG differs a little from libjpeg-turbo, and the resize from Pillow's. */
#define TENSOR_TOLERANCE_LEVELS 5
#define LEVELS_IN_A_UNIT (255 * 0.225)

static char private_folder[] = "/tmp/cubatch-photos-XXXXXX";
static struct photos made_photos;

static void remove_private_folder(void)
{
    if (!remove_folder(private_folder))
        (void)load_failed(private_folder, "it cannot be removed");
}

/* Returns the file's size, or 0 if it cannot be read or has more than `room` bytes. */
static size_t read_file(const char *folder, const char *name, void *bytes, size_t room)
{
    char path[PATH_MAX];

    (void)snprintf(path, sizeof path, "%s/%s", folder, name);

    FILE *file = fopen(path, "rbe");
    const size_t size = file ? fread(bytes, 1, room, file) : 0;
    const bool is_whole = file && fgetc(file) == EOF && !ferror(file);
    return file && fclose(file) == 0 && is_whole ? size : 0;
}

static bool read_photos(struct photos *photos)
{
    static uint8_t files[TABLE_KINDS][PHOTO_COUNT][PHOTO_BYTES_MAX];
    char name[32];

    for (unsigned kind = 0; kind < TABLE_KINDS; kind++) {
        for (unsigned i = 0; i < PHOTO_COUNT; i++) {
            (void)snprintf(name, sizeof name, "%u%s.jpg", i,
                           kind == TABLES_OPTIMIZED ? "-optimized" : "");
            photos->files[kind][i] = files[kind][i];
            photos->sizes[kind][i] =
                read_file(photos->folder, name, files[kind][i], PHOTO_BYTES_MAX);
            if (photos->sizes[kind][i] == 0)
                return false;
        }
    }
    return true;
}

static bool make_files(struct photos *photos, const char *python)
{
    photos->folder = getenv("CUBATCH_BENCH_PHOTOS");
    if (!photos->folder || !*photos->folder) {
        photos->folder = mkdtemp(private_folder);
        if (!photos->folder || atexit(remove_private_folder) != 0)
            return false;
    }
    return script_succeeds(&(struct script){python, "photos_paint.py", {photos->folder}}) &&
           read_photos(photos);
}

static bool make_answers(struct photos *photos, const char *python, bool quick)
{
    return script_succeeds(&(struct script){
               python, "photos_make.py", {photos->folder, quick ? "quick" : "full"}}) &&
           read_file(photos->folder, "pillow.tensors", photos->tensors, sizeof photos->tensors) ==
               sizeof photos->tensors &&
           read_file(photos->folder, "pillow.scores", photos->log_scores,
                     sizeof photos->log_scores) == sizeof photos->log_scores;
}

const struct photos *photos_get_files(const char *python)
{
    static bool was_tried;
    static bool is_made;

    is_made = was_tried ? is_made : make_files(&made_photos, python);
    was_tried = true;
    if (!is_made)
        (void)load_failed("the photos", "they could not be made");
    return is_made ? &made_photos : NULL;
}

const struct photos *photos_get(const char *python, bool quick)
{
    static bool was_tried;
    static bool is_made;

    if (!photos_get_files(python))
        return NULL;
    is_made = was_tried ? is_made : make_answers(&made_photos, python, quick);
    was_tried = true;
    if (!is_made)
        (void)load_failed("the model and its answers", "they could not be made");
    return is_made ? &made_photos : NULL;
}

static bool is_within(const char *what, double difference, double tolerance)
{
    char cause[96];

    if (fabs(difference) <= tolerance)
        return true;
    (void)snprintf(cause, sizeof cause, "it is %g from the reference, and may be %g", difference,
                   tolerance);
    return load_failed(what, cause);
}

bool photos_check_tensor(const struct photos *photos, unsigned photo, const uint16_t *tensor)
{
    for (size_t i = 0; i < PHOTO_VALUES; i++)
        if (!is_within("a tensor's level",
                       (real_of_half(tensor[i]) - photos->tensors[photo][i]) * LEVELS_IN_A_UNIT,
                       TENSOR_TOLERANCE_LEVELS))
            return false;
    return true;
}

bool photos_check_top(const struct photos *photos, unsigned photo, const void *record)
{
    const float *expected = photos->log_scores[photo];
    double last = INFINITY;
    unsigned better = 0;

    for (unsigned row = 0; row < PHOTO_TOP; row++) {
        struct cubatch_number index;
        struct cubatch_number score;

        if (cubatch_record_read("top", record, "top.index", row, &index) ||
            cubatch_record_read("top", record, "top.score", row, &score))
            return load_failed("a photo's record", cubatch_last_error());
        if (index.as_unsigned >= PHOTO_CLASSES || log(score.value) > last)
            return load_failed("a photo's record", "its rows are not classes, best first");
        last = log(score.value);
        if (!is_within("a score's logarithm", last - expected[index.as_unsigned],
                       LOG_SCORE_TOLERANCE))
            return false;
    }
    for (unsigned i = 0; i < PHOTO_CLASSES; i++)
        better += expected[i] > last + LOG_SCORE_TOLERANCE;
    return better < PHOTO_TOP ||
           load_failed("a photo's record", "it lacks one of the best classes");
}
