/* Choosing a backend, on made-up trees of /dev and /sys, with CUDA kept from any real GPU. */
#include "kernels/backend.h"
#include "tests/support/check.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static char root[32];
static struct error error;

static int make_root(void **state)
{
    (void)state;
    memcpy(root, "/tmp/cubatch-test-XXXXXX", sizeof "/tmp/cubatch-test-XXXXXX");
    return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];

    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        assert_true(mkdir(path, 0700) == 0 || errno == EEXIST);
    }
    FILE *file = required(fopen(path, "w"));
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

/* BACKEND_AUTO stands for a failure. */
static enum backend_choice choose(enum backend_choice wanted)
{
    struct backend *backend = NULL;

    if (backend_open(wanted, 0, root, &backend, &error))
        return BACKEND_AUTO;
    enum backend_choice chosen = backend->choice;
    backend->calls->close(backend);
    return chosen;
}

TEST(with_no_gpu_only_auto_falls_back)
{
    put("sys/bus/pci/devices/0/vendor", "0x8086\n");
    put("sys/bus/pci/devices/0/class", "0x030000\n");
    put("sys/bus/pci/devices/1/vendor", "0x10de\n");
    put("sys/bus/pci/devices/1/class", "0x068000\n");
    assert_int_equal(choose(BACKEND_AUTO), BACKEND_CPU);
    assert_int_equal(choose(BACKEND_CUDA), BACKEND_AUTO);
    assert_contains(error.message, "has no NVIDIA GPU");
}

TEST(an_unusable_gpu_is_an_error_with_its_cause)
{
    static const char *const stages[][2] = {
        {"sys/bus/pci/devices/1/class", "/dev/nvidiactl is missing"},
        {"dev/nvidiactl", "/dev/nvidia0 is missing"},
        {"dev/nvidia3", "/dev/nvidia-uvm is missing"},
        {"dev/nvidia-uvm", "CUDA_VISIBLE_DEVICES is \"\""},
    };

    put("sys/bus/pci/devices/1/vendor", "0x10de\n");
    for (size_t i = 0; i < COUNT(stages); i++) {
        put(stages[i][0], "0x030200\n");
        assert_int_equal(choose(BACKEND_AUTO), BACKEND_AUTO);
        assert_contains(error.message, "present but unusable");
        assert_contains(error.message, stages[i][1]);
    }
    assert_int_equal(choose(BACKEND_CPU), BACKEND_CPU);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(with_no_gpu_only_auto_falls_back, make_root, remove_root),
        cmocka_unit_test_setup_teardown(an_unusable_gpu_is_an_error_with_its_cause, make_root,
                                        remove_root),
    };

    return setenv("CUDA_VISIBLE_DEVICES", "", 1) != 0 ||
           cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
