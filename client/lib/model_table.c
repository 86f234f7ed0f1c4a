#include "client/lib/model_table.h"

#include <stdlib.h>
#include <string.h>

struct loaded_model *model_table_add(struct list *models, uint64_t handle, const char *name,
                                     const char *details)
{
    const size_t name_bytes = strlen(name) + 1;
    const size_t details_bytes = strlen(details) + 1;
    struct loaded_model *model = malloc(sizeof *model + name_bytes + details_bytes);

    if (!model)
        return NULL;
    model->handle = handle;
    memcpy(model->name, name, name_bytes);
    model->details = memcpy(model->name + name_bytes, details, details_bytes);
    list_init(&model->link);
    list_append(models, &model->link);
    return model;
}

struct loaded_model *model_table_find(const struct list *models, uint64_t handle)
{
    list_for_each (node, models) {
        struct loaded_model *model = container_of(node, struct loaded_model, link);

        if (model->handle == handle)
            return model;
    }
    return NULL;
}

bool model_table_is_current(const struct list *models, const struct loaded_model *model)
{
    for (struct list *node = model->link.next; node != models; node = node->next)
        if (strcmp(container_of(node, struct loaded_model, link)->name, model->name) == 0)
            return false;
    return true;
}

void model_table_remove(struct loaded_model *model)
{
    list_remove(&model->link);
    free(model);
}

void model_table_clear(struct list *models)
{
    list_for_each (node, models)
        model_table_remove(container_of(node, struct loaded_model, link));
}
