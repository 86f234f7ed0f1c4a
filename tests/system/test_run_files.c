/* cubatch_run_files, with the step stats in place of a decoder. */
#include "tests/support/fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATH_BYTES 64U
#define MANY_JOBS 1100U /* This is more than the ring takes at once. */

struct file {
    char path[PATH_BYTES];
    uint8_t *bytes;
    uint64_t size;
};

static struct file new_file(uint64_t size)
{
    struct file file = {"/tmp/cubatch-file-XXXXXX", required(malloc(size + 1)), size};
    const int fd = mkstemp(file.path);
    uint64_t seed = size;

    for (uint64_t i = 0; i < size; i++)
        file.bytes[i] = (uint8_t)random_below(&seed, 256);
    assert_true(fd >= 0);
    assert_int_equal(write(fd, file.bytes, size), size);
    assert_int_equal(close(fd), 0);
    return file;
}

static void remove_files(struct file *files, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(unlink(files[i].path), 0);
        free(files[i].bytes);
    }
}

/* The staging for six files has 1 MiB. The third does not fit beside the second, and the fourth
 * does not fit at all. */
TEST(files_of_any_size_give_their_own_results)
{
    struct file files[] = {new_file(0),       new_file(750000), new_file(350001),
                           new_file(1100000), new_file(1),      new_file(300)};
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_job jobs[COUNT(files)] = {0};
    struct cubatch_result results[COUNT(files)];
    const char *paths[COUNT(files)];

    for (size_t i = 0; i < COUNT(files); i++) {
        jobs[i].tag = i + 10;
        paths[i] = files[i].path;
    }
    assert_ok(cubatch_run_files(gpu, "stats", jobs, paths, COUNT(files), results));
    for (size_t i = 0; i < COUNT(files); i++) {
        assert_int_equal(results[i].tag, i + 10);
        assert_stats_of(&results[i], files[i].bytes, files[i].size);
    }
    cubatch_close(gpu);
    remove_files(files, COUNT(files));
}

TEST(many_jobs_mix_paths_with_inputs_and_bad_files)
{
    static struct cubatch_job jobs[MANY_JOBS];
    static struct cubatch_result results[MANY_JOBS];
    static const char *paths[MANY_JOBS];
    struct file files[] = {new_file(100), new_file(257)};
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_pipeline *stats = open_pipeline(gpu, "stats");

    for (size_t i = 0; i < MANY_JOBS; i++) {
        const struct file *file = &files[i % 2];

        jobs[i] = i % 3 ? (struct cubatch_job){0} : bytes_job(file->bytes, file->size);
        jobs[i].pipeline = stats;
        paths[i] = i % 3 == 0 ? NULL : i % 99 == 1 ? "/nonexistent/file" : file->path;
    }
    assert_ok(cubatch_run_files(gpu, NULL, jobs, paths, MANY_JOBS, results));
    for (size_t i = 0; i < MANY_JOBS; i++) {
        if (i % 99 == 1)
            assert_contains(results[i].message, "No such file");
        else
            assert_stats_of(&results[i], files[i % 2].bytes, files[i % 2].size);
    }
    cubatch_close(gpu);
    remove_files(files, COUNT(files));
}

TEST(what_cannot_be_read_fails_alone)
{
    struct file files[] = {new_file(5), new_file(0), new_file(0)};
    const char *paths[] = {"/", files[1].path, files[2].path, files[0].path, files[0].path};
    const struct cubatch_job jobs[COUNT(paths)] = {[3] = {.input = {{.data = "x", .size = 1}}}};
    static const struct {
        int status;
        const char *cause;
    } expected[] = {{CUBATCH_SYSTEM, "a folder"},
                    {CUBATCH_SYSTEM, "not a regular file"},
                    {CUBATCH_LIMIT, "the limit is"},
                    {CUBATCH_BAD_REQUEST, "a path too"}};
    struct cubatch_result results[COUNT(paths)];
    cubatch *gpu = connect_to(&fixture_daemon);

    assert_int_equal(unlink(files[1].path), 0);
    assert_int_equal(mkfifo(files[1].path, 0600), 0);
    assert_int_equal(truncate(files[2].path, (off_t)IMAGE_FILE_BYTES_MAX + 1), 0);
    assert_ok(cubatch_run_files(gpu, "stats", jobs, paths, COUNT(paths), results));
    for (size_t i = 0; i < COUNT(expected); i++) {
        assert_int_equal(results[i].status, expected[i].status);
        assert_contains(results[i].message, expected[i].cause);
    }
    assert_stats_of(&results[4], files[0].bytes, files[0].size);
    assert_fails(cubatch_run_files(gpu, "stats", jobs, NULL, 1, results), CUBATCH_BAD_REQUEST,
                 "NULL");
    assert_fails(cubatch_run_files(NULL, "stats", jobs, paths, 1, results), CUBATCH_BAD_REQUEST,
                 "NULL");
    assert_ok(cubatch_run_files(gpu, "stats", NULL, NULL, 0, NULL));
    cubatch_close(gpu);
    remove_files(files, COUNT(files));
}

/* A caller who skips bad files must not take every file for one. */
TEST(a_lack_of_descriptors_fails_the_call)
{
    struct file file = new_file(5);
    const char *paths[] = {file.path, file.path};
    cubatch *gpu = connect_to(&fixture_daemon);
    const struct cubatch_job job = {.pipeline = open_pipeline(gpu, "stats")};
    const struct cubatch_job jobs[] = {job, job};
    struct cubatch_result results[COUNT(jobs)];
    struct rlimit usual;

    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);

    const int status = cubatch_run_files(gpu, NULL, jobs, paths, COUNT(jobs), results);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_fails(status, CUBATCH_SYSTEM, "cannot open any more files");
    assert_int_equal(results[1].status, CUBATCH_SYSTEM);
    cubatch_close(gpu);
    remove_files(&file, 1);
}

FIXTURE_MAIN(cmocka_unit_test(files_of_any_size_give_their_own_results),
             cmocka_unit_test(many_jobs_mix_paths_with_inputs_and_bad_files),
             cmocka_unit_test(what_cannot_be_read_fails_alone),
             cmocka_unit_test(a_lack_of_descriptors_fails_the_call))
