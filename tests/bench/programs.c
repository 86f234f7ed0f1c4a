#include "tests/bench/programs.h"

#include "tests/bench/loads.h"
#include "tests/support/daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MPS_CONTROL "nvidia-cuda-mps-control"
#define MPS_PATIENCE_MS 10000

/* It gets SIGTERM if the benchmark dies. */
static pid_t start_quietly(const char *const *words)
{
    const pid_t pid = fork();

    if (pid == 0) {
        const int null = open("/dev/null", O_RDWR | O_CLOEXEC);

        if (null >= 0 && dup2(null, 0) == 0 && dup2(null, 1) == 1 && dup2(null, 2) == 2 &&
            prctl(PR_SET_PDEATHSIG, SIGTERM) == 0)
            execvp(words[0], (char **)words);
        _exit(EXIT_FAILURE);
    }
    return pid;
}

static bool succeeds(const char *program, const char *text, const char *argument)
{
    const pid_t pid = start_quietly((const char *const[]){program, "-c", text, argument, NULL});
    int status = -1;

    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

const char *python_with(const char *modules)
{
    static const char probe[] =
        "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1].split())))";
    static const char *const pythons[] = {PYTHON, TOOLS_PYTHON, "python3"};

    for (size_t i = 0; i < sizeof pythons / sizeof *pythons; i++)
        if (succeeds(pythons[i], probe, modules))
            return pythons[i];
    return NULL;
}

bool load_script(struct member *member, const void *context)
{
    const struct script *script = context;
    char path[PATH_MAX];
    char place[48];

    (void)snprintf(path, sizeof path, "%s/%s", SCRIPTS, script->name);
    member_place(member, place, sizeof place);
    execlp(script->python, script->python, "-B", path, place, script->arguments[0],
           script->arguments[1], script->arguments[2], (char *)NULL);
    return load_failed(script->python, "it cannot be run");
}

bool script_succeeds(const struct script *script)
{
    const pid_t pid = fflush(NULL) == 0 ? fork() : -1;
    char path[PATH_MAX];
    int status = -1;

    if (pid == 0) {
        (void)snprintf(path, sizeof path, "%s/%s", SCRIPTS, script->name);
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0)
            execlp(script->python, script->python, "-B", path, script->arguments[0],
                   script->arguments[1], script->arguments[2], (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

bool mps_is_installed(void)
{
    return succeeds("sh", "command -v " MPS_CONTROL, NULL);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

bool remove_folder(const char *folder)
{
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0;
}

bool mps_start(struct mps *mps)
{
    *mps = (struct mps){.folder = "/tmp/cubatch-mps-XXXXXX"};
    if (!mkdtemp(mps->folder) || setenv("CUDA_MPS_PIPE_DIRECTORY", mps->folder, 1) < 0 ||
        setenv("CUDA_MPS_LOG_DIRECTORY", mps->folder, 1) < 0)
        return load_failed("MPS", "it has no folder");
    mps->pid = start_quietly((const char *const[]){MPS_CONTROL, "-f", NULL});
    for (int waited = 0; mps->pid > 0 && waited < MPS_PATIENCE_MS; waited += 20) {
        if (succeeds("sh", "echo get_server_list | " MPS_CONTROL, NULL))
            return true;
        sleep_ms(20);
    }
    (void)mps_stop(mps);
    return load_failed("MPS", "its daemon did not start");
}

bool mps_stop(struct mps *mps)
{
    const bool was_used =
        succeeds("sh", "echo get_server_list | " MPS_CONTROL " | grep -q '^[0-9]'", NULL);
    bool ok = mps->pid > 0 &&
              (succeeds("sh", "echo quit | " MPS_CONTROL, NULL) || kill(mps->pid, SIGTERM) == 0) &&
              waitpid(mps->pid, NULL, 0) == mps->pid;

    ok &= remove_folder(mps->folder);
    ok &= unsetenv("CUDA_MPS_PIPE_DIRECTORY") == 0 && unsetenv("CUDA_MPS_LOG_DIRECTORY") == 0;
    return (ok && was_used) || load_failed("MPS", ok ? "nothing used it" : "it did not stop");
}
