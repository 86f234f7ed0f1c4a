#include "daemon/worker/intake/job_trial.h"

void job_trial_cancel(struct job_trial *trial)
{
    if (!trial->model)
        return;
    list_remove(&trial->request.link);
    model_release(trial->models, trial->model);
    trial->model = NULL;
}

static void end(struct model_request *request, const struct error *error)
{
    struct job_trial *trial = container_of(request, struct job_trial, request);

    if (error)
        trial->error = *error;
    job_trial_cancel(trial);
    trial->on_done(trial);
}

enum status job_trial_start(struct job_trial *trial, const struct ring_end *ring,
                            struct error *error)
{
    const uint64_t position = journal_read(&ring->journal->taken);

    if (trial->position != position) {
        trial->position = position;
        trial->count = 0;
        trial->error.status = STATUS_OK;
    }
    if (trial->error.status) {
        *error = trial->error;
        return error_status(error);
    }
    /* Its later trials would push the answers of its first ones out. */
    if (++trial->count > TRIALS_KEPT / 2)
        return failure(error, STATUS_LIMIT,
                       "the job's items have too many different shapes for its model: split it");
    trial->request =
        (struct model_request){.is_trial = true, .inputs = ring->trial_inputs, .done = end};
    trial->model = ring->trial_model;
    trial->model->users++;
    model_request(trial->models, trial->model, &trial->request);
    return STATUS_OK;
}
