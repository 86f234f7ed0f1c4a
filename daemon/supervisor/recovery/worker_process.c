#include "daemon/supervisor/recovery/worker_process.h"

#include "daemon/log.h"

void worker_process_kill(struct worker_process *worker, const char *cause)
{
    if (!worker->child || worker->being_killed)
        return;
    log_line("ending the worker: %s", cause);
    worker->being_killed = true;
    child_kill(worker->child);
}
