#include "tests/bench/watcher.h"

#include "kernels/backend/backend.h"
#include "kernels/diagnosis/open_backend.h"
#include "proto/bounds.h"
#include "proto/util/shm.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define INTERVAL_MS 5

static bool watch(int socket)
{
    struct pollfd told = {.fd = socket, .events = POLLIN};
    struct backend *backend = NULL;
    struct error error;
    uint64_t first = 0;
    uint64_t fall = 0;

    if (backend_open(BACKEND_CUDA, 0, "", &backend, &error) ||
        backend->calls->free_memory(backend, &first, &error) ||
        write(socket, &first, sizeof first) < 0)
        return false;
    for (uint64_t now = 0; poll(&told, 1, INTERVAL_MS) == 0;
         fall = max_u64(fall, first - min_u64(now, first)))
        if (backend->calls->free_memory(backend, &now, &error))
            return false;
    return write(socket, &fall, sizeof fall) > 0;
}

bool watcher_start(struct watcher *watcher)
{
    uint64_t first = 0;
    int ends[2];

    *watcher = (struct watcher){.socket = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    watcher->pid = fork();
    if (watcher->pid == 0) {
        fd_close(&ends[0]);
        _exit(!watch(ends[1]));
    }
    fd_close(&ends[1]);
    watcher->socket = ends[0];
    return read(watcher->socket, &first, sizeof first) > 0;
}

bool watcher_stop(struct watcher *watcher, uint64_t *greatest_fall)
{
    bool ok = shutdown(watcher->socket, SHUT_WR) == 0 &&
              read(watcher->socket, greatest_fall, sizeof *greatest_fall) > 0;

    fd_close(&watcher->socket);
    return watcher->pid > 0 && waitpid(watcher->pid, NULL, 0) > 0 && ok;
}
