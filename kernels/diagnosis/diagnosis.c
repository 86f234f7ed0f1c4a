/* These checks need no CUDA context. */
#include "kernels/diagnosis/diagnosis.h"

#include "kernels/diagnosis/gpu_probe.h"
#include "proto/util/shm.h"
#include "proto/util/utf8.h"

#include <assert.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void findings_add(struct findings *findings, const char *check, enum outcome outcome,
                  const char *remedy, const char *format, ...)
{
    assert(findings->count < FINDINGS_MAX);

    struct finding *finding = &findings->items[findings->count++];
    va_list arguments;

    *finding = (struct finding){.check = check, .outcome = outcome};
    va_start(arguments, format);
    (void)vsnprintf(finding->detail, sizeof finding->detail, format, arguments);
    va_end(arguments);
    (void)snprintf(finding->remedy, sizeof finding->remedy, "%s", remedy ? remedy : "");
    utf8_make_printable(finding->detail);
    utf8_make_printable(finding->remedy);
}

const struct finding *findings_first_failure(const struct findings *findings)
{
    for (unsigned i = 0; i < findings->count; i++)
        if (findings->items[i].outcome == OUTCOME_FAILED)
            return &findings->items[i];
    return NULL;
}

static void check_modules(const char *root, struct findings *findings)
{
    static const char *const names[] = {"nvidia ", "nvidia_uvm ", "nouveau "};
    bool loaded[3] = {false};
    bool any = false;
    char text[PATH_MAX];

    (void)snprintf(text, sizeof text, "%s/proc/modules", root);
    FILE *list = fopen(text, "re");
    for (; list && fgets(text, sizeof text, list); any = true)
        for (int i = 0; i < 3; i++)
            loaded[i] |= strncmp(text, names[i], strlen(names[i])) == 0;
    if (list)
        (void)fclose(list);
    if (!any)
        findings_add(findings, "modules", OUTCOME_SKIPPED, NULL, "/proc/modules lists none");
    else if (!loaded[0] && loaded[2])
        findings_add(findings, "modules", OUTCOME_FAILED, INSTALL_DRIVER,
                     "nouveau is loaded in place of the nvidia module, and has no CUDA");
    else if (!loaded[0] || !loaded[1])
        findings_add(findings, "modules", OUTCOME_FAILED, "sudo modprobe -a nvidia nvidia-uvm",
                     "the %s module is not loaded", loaded[0] ? "nvidia_uvm" : "nvidia");
    else
        findings_add(findings, "modules", OUTCOME_OK, NULL, "nvidia and nvidia_uvm are loaded");
}

static bool mode_allows(const struct stat *node, const struct identity *who)
{
    unsigned shift = node->st_uid == who->uid ? 6 : 0;

    for (int i = 0; i < who->group_count && !shift; i++)
        shift = who->groups[i] == node->st_gid ? 3 : 0;
    return who->uid == 0 || (node->st_mode >> shift & 6U) == 6;
}

/* Returns 0 if the user can read and write the node, and otherwise an errno. */
static int try_node(const char *path, const struct identity *who, struct stat *node)
{
    if (stat(path, node) < 0)
        return errno;
    if (who)
        return mode_allows(node, who) ? 0 : EACCES;

    int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    const int cause = fd < 0 ? errno : 0;
    fd_close(&fd);
    return cause;
}

/* A device node that CUDA needs. */
struct device_node {
    const char *check;
    const char *pattern;
    const char *usual_name;
    const char *make_command;
};

/* nvidia-modprobe makes one kind of node at a time: with -u, only the UVM nodes. */
static const struct device_node device_nodes[] = {
    {"control_node", "/dev/nvidiactl", "/dev/nvidiactl", "sudo nvidia-modprobe -c 255"},
    {"gpu_node", "/dev/nvidia[0-9]*", "/dev/nvidia0", "sudo nvidia-modprobe -c 0"},
    {"uvm_node", "/dev/nvidia-uvm", "/dev/nvidia-uvm", "sudo nvidia-modprobe -u -c 0"},
};

static void report_node(const struct device_node *wanted, const char *name, int cause,
                        const struct stat *node, const char *user, struct findings *findings)
{
    const char *check = wanted->check;
    const unsigned mode = node->st_mode & 0777U;
    char remedy[MESSAGE_BYTES];

    if (cause == EACCES && node->st_gid && (mode & 060U) == 060)
        (void)snprintf(remedy, sizeof remedy, "sudo usermod -aG %u %.32s", node->st_gid, user);
    else
        (void)snprintf(remedy, sizeof remedy, "sudo chmod a+rw %.64s", name);
    if (cause == 0)
        findings_add(findings, check, OUTCOME_OK, NULL, "%s is open to %s", name, user);
    else if (cause == ENOENT)
        findings_add(findings, check, OUTCOME_FAILED, wanted->make_command, "%s is missing", name);
    else if (cause == EACCES)
        findings_add(findings, check, OUTCOME_FAILED, remedy,
                     "%s cannot read and write %s, which has owner %u, group %u and mode %03o",
                     user, name, node->st_uid, node->st_gid, mode);
    else if (cause == EPERM)
        findings_add(findings, check, OUTCOME_FAILED,
                     "sudo systemctl revert cubatch@.service, or docker run --gpus all",
                     "a cgroup forbids %s", name);
    else
        findings_add(findings, check, OUTCOME_FAILED, "sudo dmesg | grep NVRM",
                     "%s does not open: %s", name, strerror(cause));
}

/* Any matching node that opens is enough, because a container has only some of the GPUs, and CUDA
 * numbers them in its own way. */
static void check_node(const char *root, const struct device_node *wanted,
                       const struct identity *who, struct findings *findings)
{
    const struct passwd *self = who ? NULL : getpwuid(geteuid());
    const char *name = wanted->usual_name;
    struct stat node = {0};
    char path[PATH_MAX];
    glob_t found = {0};
    int cause = ENOENT;

    (void)snprintf(path, sizeof path, "%s%s", root, wanted->pattern);
    if (glob(path, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc && cause; i++) {
            cause = try_node(found.gl_pathv[i], who, &node);
            name = found.gl_pathv[i] + strlen(root);
        }
    }
    report_node(wanted, name, cause, &node,
                who    ? who->name
                : self ? self->pw_name
                       : "$USER",
                findings);
    globfree(&found);
}

void diagnose_files(const char *root, const struct identity *who, struct findings *findings)
{
    if (!gpu_is_present(root)) {
        findings_add(findings, "gpu", OUTCOME_FAILED,
                     "lspci -d 10de: to look for one, or cubatchd --backend cpu to do without",
                     "this machine has no NVIDIA GPU");
        return;
    }
    findings_add(findings, "gpu", OUTCOME_OK, NULL, "there is an NVIDIA GPU");
    check_modules(root, findings);
    for (size_t i = 0; i < sizeof device_nodes / sizeof device_nodes[0]; i++)
        check_node(root, &device_nodes[i], who, findings);
}

void diagnose_start_failure(const struct error *error, struct findings *findings)
{
    static const struct {
        const char *phrase;
        const char *check;
        const char *remedy;
    } causes[] = {
        {"without the CUDA toolkit", "build", "cmake -DCUBATCH_CUDA=ON, and build again"},
        {"has no code for", "build", "cmake -UCMAKE_CUDA_ARCHITECTURES, and build again"},
        {"is not installed", "versions", "sudo apt-get install libcuda1"},
        {"the driver supports", "versions", INSTALL_DRIVER},
        {"cudaErrorStubLibrary", "versions", "unset LD_LIBRARY_PATH"},
        {"cudaErrorSystemDriverMismatch", "versions", "sudo reboot"},
        {"there is no device", "context", "nvidia-smi -L, and name one with --device"},
        {"cudaErrorSystemNotReady", "context", "sudo systemctl start nvidia-fabricmanager"},
        {"cudaErrorDevicesUnavailable", "context", "nvidia-smi, and end what holds the GPU"},
        {"cudaErrorMemoryAllocation", "context", "nvidia-smi, and end what fills the GPU"},
        {"cudaErrorUnknown", "context", "sudo rmmod nvidia_uvm && sudo modprobe nvidia-uvm"},
        {"", "context", "sudo dmesg | grep NVRM"},
    };
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    size_t i = 0;

    while (!strstr(error->message, causes[i].phrase))
        i++;
    if (visible && (!*visible || strstr(error->message, "cudaErrorNoDevice") ||
                    strstr(error->message, "there is no device")))
        findings_add(findings, "visible", OUTCOME_FAILED, "unset CUDA_VISIBLE_DEVICES",
                     "CUDA_VISIBLE_DEVICES is \"%.40s\"", visible);
    findings_add(findings, causes[i].check, OUTCOME_FAILED, causes[i].remedy, "%s", error->message);
}
