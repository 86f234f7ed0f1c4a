#include "client/lib/kernel_table.h"

#include <stdlib.h>
#include <string.h>

struct loaded_kernel *kernel_table_add(struct kernel_table *table, uint64_t handle,
                                       const char *name)
{
    const char *colon = strrchr(name, ':');
    const char *step_name = colon ? colon + 1 : name;
    struct loaded_kernel *kernel = malloc(sizeof *kernel + strlen(step_name) + 1);

    if (!kernel)
        return NULL;
    kernel->handle = handle;
    kernel->serial = ++table->load_count;
    memcpy(kernel->name, step_name, strlen(step_name) + 1);
    list_init(&kernel->link);
    list_append(&table->kernels, &kernel->link);
    return kernel;
}

struct loaded_kernel *kernel_table_find(const struct kernel_table *table, uint64_t handle)
{
    list_for_each (node, &table->kernels) {
        struct loaded_kernel *kernel = container_of(node, struct loaded_kernel, link);

        if (kernel->handle == handle)
            return kernel;
    }
    return NULL;
}

const struct loaded_kernel *kernel_table_resolve(const struct kernel_table *table, const char *name,
                                                 uint64_t load_count)
{
    const struct loaded_kernel *last = NULL;

    list_for_each (node, &table->kernels) {
        const struct loaded_kernel *kernel = container_of(node, struct loaded_kernel, link);

        if (kernel->serial <= load_count && strcmp(kernel->name, name) == 0)
            last = kernel;
    }
    return last;
}

void kernel_table_remove(struct loaded_kernel *kernel)
{
    list_remove(&kernel->link);
    free(kernel);
}

void kernel_table_clear(struct kernel_table *table)
{
    list_for_each (node, &table->kernels)
        kernel_table_remove(container_of(node, struct loaded_kernel, link));
}
