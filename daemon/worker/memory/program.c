#include "daemon/worker/memory/program.h"

#include "daemon/ipc/compile_request.h"
#include "daemon/log.h"
#include "proto/util/clock.h"
#include "proto/util/shm.h"

#include <inttypes.h>
#include <stdlib.h>

bool program_do_task(struct task *task, struct backend *backend)
{
    struct program *program = container_of(task, struct program, task);
    struct error error;

    if (program->loading && !backend->calls->load)
        (void)failure(
            &program->error, STATUS_UNSUPPORTED,
            "the CPU backend cannot run users' kernels, such as %.64s: they need a daemon "
            "with a GPU",
            program->compiled->signature.name);
    else if (program->loading)
        program->error.status =
            backend->calls->load(backend, (uint8_t *)program->compiled + ANSWER_IMAGE_OFFSET,
                                 program->compiled->symbol, &program->module, &program->error);
    else if (!program->error.status && backend->calls->unload(backend, &program->module, &error))
        log_line("a kernel stays loaded: %s", error.message);
    return true;
}

enum status program_get(struct programs *all, const struct message *message,
                        const struct wire_fds *fds, struct program **found, struct error *error)
{
    void *compiled = NULL;

    list_for_each (node, &all->usable) {
        *found = container_of(node, struct program, link);
        if ((*found)->id == message->kernel.id) {
            (*found)->users++;
            return STATUS_OK;
        }
    }
    if (fds->count != 1)
        return failure(error, STATUS_LIMIT, "the worker has run out of descriptors");
    struct program *program = calloc(1, sizeof *program);
    if (program ? shm_map(fds->fds[0], message->kernel.answer_size, &compiled, error)
                : failure_memory(error)) {
        free(program);
        return error_status(error);
    }
    *program = (struct program){.all = all,
                                .id = message->kernel.id,
                                .users = 2,
                                .loading = true,
                                .quarantined_until_ns = message->kernel.quarantined_until_ns,
                                .compiled = compiled,
                                .size = message->kernel.answer_size,
                                .task = {.needs_quiet = true, .run = program_do_task}};
    list_init(&program->link);
    list_init(&program->waiting);
    list_append(&all->usable, &program->link);
    all->count++;
    blocking_thread_submit(all->blocking, &program->task);
    *found = program;
    return STATUS_OK;
}

void program_release(struct program *program)
{
    if (--program->users == 0) {
        list_remove(&program->link);
        blocking_thread_submit(program->all->blocking, &program->task);
    }
}

bool program_collect(struct program *program)
{
    if (!program->loading) {
        program->all->count--;
        shm_unmap(program->compiled, program->size);
        free(program);
        return false;
    }
    program->loading = false;
    /* The cause may pass, so the next client to ask gets another try. */
    if (program->error.status && program->error.status != STATUS_UNSUPPORTED)
        list_remove(&program->link);
    return true;
}

enum status program_check(const struct program *program, uint64_t now_ns, struct error *error)
{
    if (program->loading)
        return failure(error, STATUS_BAD_HANDLE, "the job's kernel is still being loaded");
    if (program->error.status) {
        *error = program->error;
        return error_status(error);
    }
    if (now_ns < program->quarantined_until_ns)
        return failure(error, STATUS_QUARANTINED, QUARANTINE_TEXT,
                       program->compiled->signature.name,
                       (program->quarantined_until_ns - now_ns) / NS_PER_S + 1);
    return STATUS_OK;
}
