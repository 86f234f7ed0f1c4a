/* Handles, and the tables that turn them into objects.
 *
 * The low 16 bits of a handle are an index into a table. The bits above them are a serial number
 * that the daemon has not used before. So a handle that has been freed, or that belongs to another
 * connection, finds nothing. Handles stay below 10^15, which every JSON library prints exactly.
 */
#ifndef DAEMON_IPC_HANDLES_H
#define DAEMON_IPC_HANDLES_H

#include "proto/util/error.h"

#include <stddef.h>
#include <stdint.h>

#define HANDLE_INDEX_BITS 16
#define HANDLE_INDEXES (1U << HANDLE_INDEX_BITS)

struct handle_entry {
    uint64_t handle; /* It is 0 in a free entry. */
    void *object;
};

/* A zeroed struct is an empty table. */
struct handle_table {
    struct handle_entry *entries;
    uint32_t capacity;
    uint32_t count;
};

/* Returns NULL if the table does not hold the handle. */
static inline void *handle_find(const struct handle_table *table, uint64_t handle)
{
    uint64_t index = handle % HANDLE_INDEXES;

    if (index >= table->capacity || table->entries[index].handle != handle)
        return NULL;
    return table->entries[index].object;
}

/* Stores `object` under a new handle, and advances the daemon's `serial`. The table must hold fewer
 * than HANDLE_INDEXES objects. */
enum status handle_add(struct handle_table *table, uint64_t *serial, void *object, uint64_t *handle,
                       struct error *error);

/* Stores `object` under a handle that another table made. */
enum status handle_put(struct handle_table *table, uint64_t handle, void *object,
                       struct error *error);

/* Returns the object that it removed, or NULL if the table did not hold the handle. */
void *handle_remove(struct handle_table *table, uint64_t handle);

/* Frees the table's memory. All of its objects must have been removed. */
void handle_table_clear(struct handle_table *table);

#endif
