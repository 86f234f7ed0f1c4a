#include "tests/support/daemon.h"

#include "kernels/diagnosis/gpu_probe.h"
#include "proto/endpoint.h"
#include "proto/util/clock.h"
#include "proto/util/json.h"
#include "proto/util/shm.h"
#include "proto/wire.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_TIMEOUT_MS 60000

const char *test_daemon_program = "../bin/cubatchd";

bool backend_is_missing(const char *backend)
{
    const char *reason = gpu_is_present("") ? NULL : "this machine has no GPU";

#ifndef CUBATCH_HAVE_CUDA
    reason = "this build has no CUDA";
#endif
    if (strcmp(backend, "cuda") != 0 || !reason)
        return false;
    printf("skipped: %s\n", reason);
    return true;
}

void sleep_ms(unsigned ms)
{
    struct timespec left = clock_timespec(ms * NS_PER_MS);

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

static bool find_daemon(char path[PATH_MAX])
{
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof self - 1) <= 0)
        return false;
    return snprintf(path, PATH_MAX, "%.*s%s", (int)(basename(self) - self), self,
                    test_daemon_program) < PATH_MAX;
}

bool test_daemon_start(struct test_daemon *daemon, const char *backend, const char *options)
{
    char path[PATH_MAX];

    *daemon = (struct test_daemon){.directory = "/tmp/cubatch-test-XXXXXX"};
    if (!find_daemon(path) || !mkdtemp(daemon->directory))
        return false;
    (void)snprintf(daemon->socket, sizeof daemon->socket, "%s/socket", daemon->directory);
    daemon->pid = fork();
    if (daemon->pid == 0) {
        char *arguments[32] = {path, "--socket", daemon->socket, "--backend", (char *)backend};
        char words[256];
        char *rest = words;

        (void)snprintf(words, sizeof words, "%s", options ? options : "");
        for (int count = 5; options && rest && count < 31; count++)
            arguments[count] = strsep(&rest, " ");
        if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0)
            execv(path, arguments);
        _exit(127);
    }
    for (int waited = 0; daemon->pid > 0 && waited < START_TIMEOUT_MS; waited += 5) {
        if (test_daemon_number(daemon, NULL, "pid") > 0)
            return true;
        if (waitpid(daemon->pid, NULL, WNOHANG) != 0)
            daemon->pid = 0;
        sleep_ms(5);
    }
    test_daemon_stop(daemon, SIGKILL);
    return false;
}

bool test_daemon_stop(struct test_daemon *daemon, int signal_number)
{
    int status = 0;
    bool ended = daemon->pid > 0 && kill(daemon->pid, signal_number) == 0 &&
                 waitpid(daemon->pid, &status, 0) == daemon->pid;
    const bool left_socket = unlink(daemon->socket) == 0;

    daemon->pid = 0;
    ended &= rmdir(daemon->directory) == 0;
    return ended && (signal_number == SIGKILL ? WIFSIGNALED(status) : status == 0 && !left_socket);
}

cJSON *test_daemon_ask(const struct test_daemon *daemon, const char *request)
{
    struct line_reader reader = {0};
    struct sockaddr_un address;
    struct error error;
    const char *line = NULL;
    cJSON *reply = NULL;
    size_t length = 0;
    int fd =
        endpoint_from_path(&address, daemon->socket, &error) ? -1 : endpoint_connect(&address, 10);

    if (fd >= 0 && wire_send(fd, request, strlen(request), NULL, 0) > 0)
        while (!line && line_reader_fill(&reader, fd, 0) > 0)
            line = line_reader_next(&reader, false, &length);

    if (line && json_parse_object(line, length, &reply, &error))
        reply = NULL;
    line_reader_clear(&reader);
    fd_close(&fd);
    return reply;
}

double test_daemon_number(const struct test_daemon *daemon, const char *group, const char *name)
{
    cJSON *reply = test_daemon_ask(daemon, "{\"cmd\":\"status\"}\n");
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(reply, "result");

    item = cJSON_GetObjectItemCaseSensitive(
        group ? cJSON_GetObjectItemCaseSensitive(item, group) : item, name);

    double number = cJSON_IsNumber(item) ? item->valuedouble
                    : cJSON_IsBool(item) ? cJSON_IsTrue(item)
                                         : -1;
    cJSON_Delete(reply);
    return number;
}
