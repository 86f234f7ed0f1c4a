#include "kernels/diagnosis/gpu_probe.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

typedef bool path_test(const char *path);

static bool any_path(const char *root, const char *pattern, path_test *test)
{
    char path[PATH_MAX];
    glob_t found = {0};
    bool any = false;

    (void)snprintf(path, sizeof path, "%s%s", root, pattern);
    if (glob(path, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !any; i++)
            any = !test || test(found.gl_pathv[i]);
    globfree(&found);
    return any;
}

static bool file_starts_with(const char *directory, const char *name, const char *start)
{
    char path[PATH_MAX];
    char text[16] = "";

    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool matches = fgets(text, sizeof text, file) && strncmp(text, start, strlen(start)) == 0;
    (void)fclose(file);
    return matches;
}

/* Class 3 is a display controller; NVIDIA also makes bridges and audio functions. */
static bool is_nvidia_gpu(const char *pci_device)
{
    return file_starts_with(pci_device, "vendor", "0x10de") &&
           file_starts_with(pci_device, "class", "0x03");
}

bool gpu_is_present(const char *root)
{
    return any_path(root, "/dev/nvidia[0-9]*", NULL) ||
           any_path(root, "/proc/driver/nvidia/gpus/*", NULL) ||
           any_path(root, "/sys/bus/pci/devices/*", is_nvidia_gpu);
}
