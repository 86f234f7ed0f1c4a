#include "client/cli/commands/run_warnings.h"

#include "client/cli/paths.h"

#include <stdatomic.h>
#include <string.h>

#define DECODE "add --decode for its pixels"
#define SIGNATURE(text) (text), sizeof(text) - 1

static const struct {
    const char *format;
    const char *remedy;
    const char *signature;
    size_t length;
    size_t offset;
    const char *extensions; /* The file must have one of these too, if its signature is weak. */
} formats[] = {
    {"a PNG image", DECODE, SIGNATURE("\x89PNG\r\n\x1A\n"), 0, NULL},
    {"a JPEG image", DECODE, SIGNATURE("\xFF\xD8\xFF"), 0, NULL},
    {"a GIF image", DECODE, SIGNATURE("GIF8"), 0, NULL},
    {"a WebP image", DECODE, SIGNATURE("WEBPVP8"), 8, NULL},
    {"a TIFF image", DECODE, SIGNATURE("II*\0"), 0, ".tif .tiff"},
    {"a TIFF image", DECODE, SIGNATURE("MM\0*"), 0, ".tif .tiff"},
    {"a BMP image", DECODE, SIGNATURE("BM"), 0, ".bmp"},
    {"an MP4 or similar file", DECODE, SIGNATURE("ftyp"), 4, NULL},
    {"a Matroska or WebM video", DECODE, SIGNATURE("\x1A\x45\xDF\xA3"), 0, NULL},
    {"an AVI video", DECODE, SIGNATURE("AVI LIST"), 8, NULL},
    {"an MPEG-TS video", DECODE, SIGNATURE("\x47"), 0, ".ts"},
    {"a video stream", DECODE, SIGNATURE("\0\0"), 0, ".h264 .264 .h265 .265 .hevc .mpg .mpeg"},
    {"a y4m video", DECODE, SIGNATURE(Y4M_MAGIC), 0, NULL},
    {"a NumPy array", "name it .npy for its values", SIGNATURE(NPY_MAGIC), 0, NULL},
    {"an archive of arrays", "save each as .npy for its values", SIGNATURE("PK"), 0, ".npz"},
};

void warn_of_typed_array(const struct input *input, const char *step)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    const struct array *array = &input->array;
    char text[ARRAY_TEXT_BYTES];

    if ((array->item_bytes > 1 || array->kind == 'i') && !atomic_flag_test_and_set(&warned))
        print_error("warning: %s is %s, and %s reads its bytes: use summary for its values",
                    input->source.name, array_describe(array, text), step);
}

void warn_of_coded_file(const struct input *input, const uint8_t *start, uint64_t size)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    const char *name = input->source.name;

    for (size_t i = 0; i < sizeof formats / sizeof formats[0]; i++)
        if (size >= formats[i].offset + formats[i].length &&
            memcmp(start + formats[i].offset, formats[i].signature, formats[i].length) == 0 &&
            (!formats[i].extensions || has_extension(name, formats[i].extensions)) &&
            !atomic_flag_test_and_set(&warned))
            print_error("warning: %s is %s, and the pipeline reads the file's bytes: %s, or add "
                        "--bytes if the bytes are what you want",
                        name, formats[i].format, formats[i].remedy);
}
