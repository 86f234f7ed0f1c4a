/* Writes a thumbnail FILE.ppm for each photo that is named, whatever its format and size. The
 * daemon decodes them all in one call, and a bad file fails alone. */
#include <cubatch.h>

#include <stdio.h>
#include <stdlib.h>

#define PIPELINE "decode,convert=rgb,letterbox=160x120"
#define PPM_HEADER "P6\n160 120\n255\n"

struct photo {
    void *file;
    uint8_t thumbnail[120][160][3];
};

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

/* Returns whether it succeeded. */
static int write_thumbnail(const char *photo_path, const struct photo *photo)
{
    char path[FILENAME_MAX + sizeof ".ppm"];

    (void)snprintf(path, sizeof path, "%s.ppm", photo_path);

    FILE *file = fopen(path, "wb");
    const int is_written = file && fputs(PPM_HEADER, file) >= 0 &&
                           fwrite(photo->thumbnail, sizeof photo->thumbnail, 1, file) == 1;
    if ((file && fclose(file)) || !is_written) {
        perror(path);
        return 0;
    }
    return 1;
}

/* Returns how many thumbnails it wrote. */
static size_t make_thumbnails(cubatch *gpu, char **paths, size_t count)
{
    struct photo *photos = calloc(count, sizeof *photos);
    struct cubatch_job *jobs = calloc(count, sizeof *jobs);
    struct cubatch_result *results = calloc(count, sizeof *results);
    size_t job_count = 0;
    size_t written = 0;

    if (!photos || !jobs || !results) {
        perror("thumbnails");
        count = 0;
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t size = 0;

        photos[i].file = read_file(paths[i], &size);
        if (photos[i].file)
            jobs[job_count++] = (struct cubatch_job){
                .tag = i,
                .input = {{.data = photos[i].file, .size = size}},
                .output = {.data = photos[i].thumbnail, .size = sizeof photos[i].thumbnail}};
    }
    /* Each job has its own status, so the first failure that the call returns is not needed. */
    (void)cubatch_run_many(gpu, PIPELINE, jobs, job_count, results);
    for (const struct cubatch_result *result = results; job_count--; result++) {
        if (result->status)
            (void)fprintf(stderr, "%s: %s\n", paths[result->tag], result->message);
        else if (write_thumbnail(paths[result->tag], &photos[result->tag]))
            written++;
    }
    for (size_t i = 0; i < count; i++)
        free(photos[i].file);
    free(results);
    free(jobs);
    free(photos);
    return written;
}

int main(int argc, char **argv)
{
    cubatch *gpu = NULL;

    if (argc < 2) {
        (void)fprintf(stderr, "usage: thumbnails FILE...\n");
        return 2;
    }
    if (cubatch_connect(NULL, &gpu)) {
        (void)fprintf(stderr, "thumbnails: %s\n", cubatch_last_error());
        return EXIT_FAILURE;
    }

    const size_t count = (size_t)argc - 1;
    const size_t written = make_thumbnails(gpu, argv + 1, count);
    cubatch_close(gpu);
    return written == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
