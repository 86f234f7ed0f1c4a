#include "daemon/ipc/handles.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define SERIALS ((UINT64_C(1) << 33) - 1)

enum status handle_add(struct handle_table *table, uint64_t *serial, void *object, uint64_t *handle,
                       struct error *error)
{
    uint32_t index = 0;

    assert(table->count < HANDLE_INDEXES);
    while (index < table->capacity && table->entries[index].handle)
        index++;
    *serial = *serial % SERIALS + 1;
    *handle = *serial << HANDLE_INDEX_BITS | index;
    return handle_put(table, *handle, object, error);
}

enum status handle_put(struct handle_table *table, uint64_t handle, void *object,
                       struct error *error)
{
    uint32_t index = handle % HANDLE_INDEXES;

    if (index >= table->capacity) {
        uint32_t capacity = 4;

        while (capacity <= index)
            capacity *= 2;
        struct handle_entry *entries = reallocarray(table->entries, capacity, sizeof *entries);
        if (!entries)
            return failure_memory(error);
        memset(entries + table->capacity, 0, (capacity - table->capacity) * sizeof *entries);
        table->entries = entries;
        table->capacity = capacity;
    }
    assert(!table->entries[index].handle);
    table->entries[index] = (struct handle_entry){handle, object};
    table->count++;
    return STATUS_OK;
}

void *handle_remove(struct handle_table *table, uint64_t handle)
{
    void *object = handle_find(table, handle);

    if (object) {
        table->entries[handle % HANDLE_INDEXES] = (struct handle_entry){0};
        table->count--;
    }
    return object;
}

void handle_table_clear(struct handle_table *table)
{
    assert(table->count == 0);
    free(table->entries);
    *table = (struct handle_table){0};
}
