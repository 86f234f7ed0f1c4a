/* Prints the five likeliest classes of each photo, by an ImageNet model such as a ResNet. The
 * daemon decodes the files and runs the model, in batches with other clients' photos. */
#include <cubatch.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PIPELINE                                                                                   \
    "decode,convert=rgb,resize=256:antialias,crop=224x224,"                                        \
    "tensor:mean=0.485/0.456/0.406:std=0.229/0.224/0.225,model=classifier,softmax,top=5"

/* Returns the file's bytes, or NULL after printing why not. */
static void *read_file(const char *path, uint64_t *size)
{
    FILE *file = fopen(path, "rb");
    const long length = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    void *bytes = length >= 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)length + 1) : NULL;

    *size = bytes ? fread(bytes, 1, (size_t)length, file) : 0;
    if (!bytes || ferror(file)) {
        perror(path);
        free(bytes);
        bytes = NULL;
    }
    if (file)
        (void)fclose(file);
    return bytes;
}

static void print_classes(const char *path, const void *record)
{
    struct cubatch_number index;
    struct cubatch_number score;

    printf("%s:", path);
    /* Reading fails after the last row. */
    for (uint32_t row = 0; !cubatch_record_read("top", record, "top.index", row, &index) &&
                           !cubatch_record_read("top", record, "top.score", row, &score);
         row++)
        printf(" %" PRIu64 "=%.4f", index.as_unsigned, score.value);
    printf("\n");
}

/* Returns whether it succeeded. */
static int classify(cubatch *gpu, const char *path, void *record, uint64_t record_size)
{
    uint64_t size = 0;
    void *file = read_file(path, &size);
    const struct cubatch_job job = {.input = {{.data = file, .size = size}},
                                    .output = {.data = record, .size = record_size}};
    const int succeeded = file && cubatch_run(gpu, PIPELINE, &job, NULL) == CUBATCH_OK;

    if (succeeded)
        print_classes(path, record);
    else if (file)
        (void)fprintf(stderr, "%s: %s\n", path, cubatch_last_error());
    free(file);
    return succeeded;
}

int main(int argc, char **argv)
{
    /* Asking about any picture gives the record's size, and shows whether the model suits. */
    const struct cubatch_job picture = {.format = CUBATCH_RGB, .width = 256, .height = 256};
    struct cubatch_shape shape;
    cubatch_model model;
    cubatch *gpu = NULL;

    if (argc < 3) {
        (void)fprintf(stderr, "usage: classify MODEL.onnx FILE...\n");
        return 2;
    }
    if (cubatch_connect(NULL, &gpu) || cubatch_model_load(gpu, argv[1], "classifier", &model) ||
        cubatch_describe(gpu, PIPELINE, &picture, &shape)) {
        (void)fprintf(stderr, "classify: %s\n", cubatch_last_error());
        cubatch_close(gpu);
        return EXIT_FAILURE;
    }

    void *record = malloc(shape.size);
    int classified = 0;

    if (!record)
        perror("classify");
    for (int i = 2; record && i < argc; i++)
        classified += classify(gpu, argv[i], record, shape.size);
    free(record);
    cubatch_close(gpu);
    return classified == argc - 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
