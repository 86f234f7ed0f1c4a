#include "client/cli/commands/run_pipes.h"

#include "client/cli/stop.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

bool pipes_init(struct pipe_set *pipes, size_t capacity)
{
    *pipes = (struct pipe_set){.tasks = calloc(capacity, sizeof *pipes->tasks),
                               .polled = calloc(capacity + 1, sizeof *pipes->polled)};
    return pipes->tasks && pipes->polled;
}

void pipes_add(struct pipe_set *pipes, const struct task *task)
{
    pipes->tasks[pipes->count++] = *task;
}

void pipes_close(struct pipe_set *pipes)
{
    /* Nothing was written, so nothing can be lost. */
    for (size_t i = pipes->taken; i < pipes->opened; i++)
        (void)close(pipes->tasks[i].fd);
    free(pipes->polled);
    free(pipes->tasks);
}

/* Returns the position of a task to run. If a pipe cannot be opened or polled, it is chosen anyway,
 * and its stream tries again and reports the error. */
static size_t wait_for_any(struct pipe_set *pipes)
{
    while (pipes->opened < pipes->count && pipes->opened - pipes->taken < pipes->watched_max) {
        struct task *task = &pipes->tasks[pipes->opened++];

        /* Such an input does its own waiting. */
        if (task->url || task->is_followed)
            return pipes->opened - 1;
        task->fd = source_open_descriptor(task->inputs[0]);
        if (task->fd < 0)
            return pipes->opened - 1;
    }

    const size_t watched = pipes->opened - pipes->taken;
    for (size_t i = 0; i < watched; i++)
        pipes->polled[i] = (struct pollfd){pipes->tasks[pipes->taken + i].fd, POLLIN, 0};
    pipes->polled[watched] = (struct pollfd){stop_fd(), POLLIN, 0};
    while (poll(pipes->polled, watched + 1, -1) < 0 && errno == EINTR)
        continue;
    for (size_t i = 0; i < watched; i++)
        if (pipes->polled[i].revents)
            return pipes->taken + i;
    return pipes->taken;
}

bool pipes_take(struct pipe_set *pipes, struct task *task)
{
    if (pipes->taken == pipes->count || stop_is_requested())
        return false;

    const size_t chosen = wait_for_any(pipes);
    *task = pipes->tasks[chosen];
    pipes->tasks[chosen] = pipes->tasks[pipes->taken++];
    return true;
}
