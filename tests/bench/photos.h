/* The photo cases' data, and their loads through cubatch. photos_paint.py writes the files, and
 * photos_make.py the rest. */
#ifndef TESTS_BENCH_PHOTOS_H
#define TESTS_BENCH_PHOTOS_H

#include "tests/bench/loads.h"
#include "tests/bench/stalls.h"

/* photos.py has these too. */
#define PHOTO_COUNT 32U
#define PHOTO_TOP 5U
#define LOG_SCORE_TOLERANCE 0.1

#define PHOTO_CLASSES 1000U
#define PHOTO_VALUES ((size_t)3 * 224 * 224)
#define PHOTO_BYTES_MAX ((size_t)128 * 1024)

#define JPEG_PIPELINE                                                                              \
    "decode,convert=rgb,resize=256:antialias,crop=224x224,"                                        \
    "tensor=f16:mean=0.485/0.456/0.406:std=0.229/0.224/0.225"
#define CLASSIFY_PIPELINE JPEG_PIPELINE ",model=resnet,softmax,top=5"

/* Each picture has a file with either kind of Huffman tables. */
enum tables {
    TABLES_STANDARD,
    TABLES_OPTIMIZED,
    TABLE_KINDS
};

struct photos {
    const char *folder; /* It also has the model, resnet.onnx. */
    const uint8_t *files[TABLE_KINDS][PHOTO_COUNT];
    size_t sizes[TABLE_KINDS][PHOTO_COUNT];
    /* What Pillow and ONNX Runtime's CPU provider make of each file. */
    float tensors[PHOTO_COUNT][PHOTO_VALUES];
    float log_scores[PHOTO_COUNT][PHOTO_CLASSES];
};

/* Makes them on the first call, in $CUBATCH_BENCH_PHOTOS or in a folder that is removed at exit.
 * Returns NULL, having said why, if that failed. */
const struct photos *photos_get(const char *python, bool quick);

/* Does the same for the folder and the files alone, which need no ONNX Runtime. */
const struct photos *photos_get_files(const char *python);

/* These say what is wrong, and return false. The tensor is of float16, and the record is top's. */
bool photos_check_tensor(const struct photos *photos, unsigned photo, const uint16_t *tensor);
bool photos_check_top(const struct photos *photos, unsigned photo, const void *record);

struct photo_load {
    struct through_cubatch through;
    const struct photos *photos;
    enum tables tables;
};
load_call load_jpeg;
load_call load_classify;
stream_call stream_classify;

#endif
