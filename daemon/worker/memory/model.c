#include "daemon/worker/memory/model.h"

#include "proto/util/shm.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

enum status model_get(struct models *models, uint64_t id, int bundle_fd, uint64_t size, int info_fd,
                      struct model **found, struct error *error)
{
    void *info = NULL;

    list_for_each (node, &models->all) {
        *found = container_of(node, struct model, link);
        if ((*found)->id == id) {
            (*found)->users++;
            return STATUS_OK;
        }
    }

    struct model *model = calloc(1, sizeof *model);
    if (!model)
        return failure_memory(error);

    /* The bundle is sealed against writing, which a private mapping does not mind. */
    void *bundle = mmap(NULL, size, PROT_READ, MAP_PRIVATE, bundle_fd, 0);
    if (bundle == MAP_FAILED ? failure_errno(error, "cannot map the model")
                             : shm_map(info_fd, sizeof *model->info, &info, error)) {
        shm_unmap(bundle == MAP_FAILED ? NULL : bundle, size);
        free(model);
        return error_status(error);
    }
    *model = (struct model){.id = id, .users = 1, .bundle = bundle, .size = size, .info = info};
    list_init(&model->link);
    list_init(&model->requests);
    list_append(&models->all, &model->link);
    *found = model;
    return STATUS_OK;
}

void model_release(struct models *models, struct model *model)
{
    models->have_changed |= --model->users == 0;
}

void model_request(struct models *models, struct model *model, struct model_request *request)
{
    request->waiting_ns = request->lacked_bytes = 0;
    list_init(&request->link);
    list_append(&model->requests, &request->link);
    models->have_changed = true;
}

void model_destroy(struct model *model)
{
    assert(!model->users && !model->session && list_is_empty(&model->requests));
    list_remove(&model->link);
    shm_unmap((void *)model->bundle, model->size);
    shm_unmap(model->info, sizeof *model->info);
    free(model);
}
