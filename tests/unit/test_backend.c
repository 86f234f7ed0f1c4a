/* Choosing a backend and diagnosing a GPU, on made-up trees of /dev and /sys, with CUDA kept from
 * any real GPU. */
#include "kernels/diagnosis/diagnosis.h"
#include "kernels/diagnosis/open_backend.h"
#include "tests/support/check.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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
    enum backend_choice chosen = backend->info.backend;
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

/* With a NULL `detail`, nothing may fail. */
static void expect_diagnosis(const struct identity *who, const char *detail, const char *remedy)
{
    struct findings findings = {0};

    diagnose_files(root, who, &findings);

    const struct finding *first = findings_first_failure(&findings);
    if (!detail) {
        assert_null(first);
        return;
    }
    assert_contains(((const struct finding *)required((void *)first))->detail, detail);
    assert_contains(first->remedy, remedy);
}

TEST(each_missing_part_has_its_remedy)
{
    expect_diagnosis(NULL, "no NVIDIA GPU", "--backend cpu");
    put("proc/driver/nvidia/gpus/0", "");
    put("proc/modules", "nouveau 1 0\nnvidiafb 1 0\n");
    expect_diagnosis(NULL, "nouveau is loaded", "install nvidia-driver");
    put("proc/modules", "ext4 1 0\n");
    expect_diagnosis(NULL, "the nvidia module", "modprobe");
    put("proc/modules", "nvidia_drm 1 0\nnvidia 1 0\n");
    expect_diagnosis(NULL, "the nvidia_uvm module", "modprobe");
    put("proc/modules", "nvidia_uvm 1 0\nnvidia 1 1\n");
    expect_diagnosis(NULL, "/dev/nvidiactl is missing", "nvidia-modprobe -c 255");
    put("dev/nvidiactl", "");
    expect_diagnosis(NULL, "/dev/nvidia0 is missing", "nvidia-modprobe -c 0");
    put("dev/nvidia2", "");
    expect_diagnosis(NULL, "/dev/nvidia-uvm is missing", "nvidia-modprobe -u -c 0");
    put("dev/nvidia-uvm", "");
    expect_diagnosis(NULL, NULL, NULL);
}

TEST(nodes_are_judged_for_the_daemons_user)
{
    static const char *const nodes[] = {"dev/nvidiactl", "dev/nvidia0", "dev/nvidia-uvm"};
    const gid_t group = geteuid() ? getegid() : 44;
    const struct identity stranger = {geteuid() + 1, "stranger", (gid_t[]){group + 1}, 1};
    const struct identity member = {geteuid() + 1, "member", (gid_t[]){group + 1, group}, 2};
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT(nodes); i++) {
        put(nodes[i], "");
        (void)snprintf(path, sizeof path, "%s/%s", root, nodes[i]);
        assert_false(chmod(path, 0666) || chown(path, geteuid(), group));
    }
    expect_diagnosis(&stranger, NULL, NULL);
    assert_int_equal(chmod(path, 0660), 0);
    expect_diagnosis(&member, NULL, NULL);
    expect_diagnosis(&stranger, "stranger cannot read and write /dev/nvidia-uvm", "usermod -aG");
    assert_int_equal(chmod(path, 0644), 0);
    expect_diagnosis(&member, "mode 644", "chmod a+rw /dev/nvidia-uvm");
}

TEST(the_check_of_memory_runs_a_step)
{
    struct findings findings = {0};
    struct backend *backend = NULL;

    assert_int_equal(backend_open_cpu(&backend, &error), STATUS_OK);
    diagnose_device(backend, &findings);
    backend->calls->close(backend);
    assert_null(findings_first_failure(&findings));
    assert_string_equal(findings.items[findings.count - 1].check, "resident");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(with_no_gpu_only_auto_falls_back, make_root, remove_root),
        cmocka_unit_test_setup_teardown(an_unusable_gpu_is_an_error_with_its_cause, make_root,
                                        remove_root),
        cmocka_unit_test_setup_teardown(each_missing_part_has_its_remedy, make_root, remove_root),
        cmocka_unit_test_setup_teardown(nodes_are_judged_for_the_daemons_user, make_root,
                                        remove_root),
        cmocka_unit_test(the_check_of_memory_runs_a_step),
    };

    return setenv("CUDA_VISIBLE_DEVICES", "", 1) != 0 ||
           cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
