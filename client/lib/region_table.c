#include "client/lib/region_table.h"

#include <stdlib.h>
#include <string.h>

/* Returns the number of regions that start at or below the address. */
static size_t count_up_to(const struct region_table *table, const void *address)
{
    size_t low = 0;
    size_t high = table->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if ((uintptr_t)table->entries[middle].data <= (uintptr_t)address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct region *region_table_find(const struct region_table *table, const void *address)
{
    size_t count = count_up_to(table, address);
    const struct region *region = count ? &table->entries[count - 1] : NULL;

    return region && (uintptr_t)address - (uintptr_t)region->data < region->size ? region : NULL;
}

bool region_table_add(struct region_table *table, const struct region *region)
{
    size_t at = count_up_to(table, region->data);
    struct region *entries = reallocarray(table->entries, table->count + 1, sizeof *entries);

    if (!entries)
        return false;
    memmove(entries + at + 1, entries + at, (table->count++ - at) * sizeof *entries);
    entries[at] = *region;
    table->entries = entries;
    return true;
}

void region_table_remove(struct region_table *table, const struct region *entry)
{
    const size_t at = (size_t)(entry - table->entries);

    memmove(table->entries + at, entry + 1, (--table->count - at) * sizeof *entry);
}
