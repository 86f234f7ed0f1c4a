/* The kernels that a connection has loaded. The library uses this table to tell which kernel the
 * daemon chose for a pipeline's step: it is the last kernel of that name that was loaded before the
 * pipeline was opened. The caller of each function holds the connection's lock. */
#ifndef CLIENT_LIB_KERNEL_TABLE_H
#define CLIENT_LIB_KERNEL_TABLE_H

#include "proto/util/list.h"

#include <stdint.h>

struct loaded_kernel {
    struct list link;
    uint64_t handle;
    uint64_t serial; /* This is the table's `load_count` just after the kernel was added. */
    char name[];     /* A step gives the name without its namespaces, and so does this. */
};

struct kernel_table {
    struct list kernels; /* The oldest is first. */
    uint64_t load_count;
};

/* `name` is the name that the daemon reported. Returns NULL if memory runs out. */
struct loaded_kernel *kernel_table_add(struct kernel_table *table, uint64_t handle,
                                       const char *name);

/* Returns NULL if no loaded kernel has that handle. */
struct loaded_kernel *kernel_table_find(const struct kernel_table *table, uint64_t handle);

/* Returns the kernel that a step's name meant when the table's `load_count` had that value, or
 * NULL. The answer holds only while a pipeline with that step is open, which keeps the kernel
 * loaded. */
const struct loaded_kernel *kernel_table_resolve(const struct kernel_table *table, const char *name,
                                                 uint64_t load_count);

void kernel_table_remove(struct loaded_kernel *kernel);
void kernel_table_clear(struct kernel_table *table);

#endif
