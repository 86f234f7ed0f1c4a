/* Handles, and the tables that resolve them.
 *
 * A handle is a table index in its low 16 bits, under a serial number that the daemon has not
 * used before. So a freed handle, or another connection's, resolves to nothing. Handles stay
 * below 10^15, which every JSON library prints exactly.
 */
#ifndef DAEMON_IPC_HANDLES_H
#define DAEMON_IPC_HANDLES_H

#include "proto/util/error.h"

#include <stddef.h>
#include <stdint.h>

#define HANDLE_INDEX_BITS 16
#define HANDLE_INDEXES (1U << HANDLE_INDEX_BITS)

struct handle_entry {
    uint64_t handle; /* 0 in a free entry */
    void *object;
};

/* Zero is an empty table. */
struct handle_table {
    struct handle_entry *entries;
    uint32_t capacity;
    uint32_t count;
};

static inline void *handle_find(const struct handle_table *table, uint64_t handle)
{
    uint64_t index = handle % HANDLE_INDEXES;

    if (index >= table->capacity || table->entries[index].handle != handle)
        return NULL;
    return table->entries[index].object;
}

/* Makes a new handle from the daemon's `serial`. The table holds fewer than HANDLE_INDEXES. */
enum status handle_add(struct handle_table *table, uint64_t *serial, void *object, uint64_t *handle,
                       struct error *error);

/* Enters a handle that another table made. */
enum status handle_put(struct handle_table *table, uint64_t handle, void *object,
                       struct error *error);

/* Returns the object, or NULL. */
void *handle_remove(struct handle_table *table, uint64_t handle);

/* Frees the entries of a table that has been emptied. */
void handle_table_clear(struct handle_table *table);

#endif
