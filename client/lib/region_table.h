/* A connection's regions, which are the memory that it shares with the daemon, looked up by
 * address. The caller of each function holds the connection's lock. */
#ifndef CLIENT_LIB_REGION_TABLE_H
#define CLIENT_LIB_REGION_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct region {
    uint8_t *data;
    uint64_t size;
    uint64_t handle;
    bool is_internal; /* The library made it for itself, so the program may not free it. */
};

/* A place in a region, as this process and as the daemon name it. */
struct region_part {
    uint8_t *data;
    uint64_t region;
    uint64_t offset;
};

static inline struct region_part region_part_at(const struct region *region, uint64_t offset)
{
    return (struct region_part){region->data + offset, region->handle, offset};
}

struct region_table {
    struct region *entries; /* They are sorted by address. */
    size_t count;
};

/* Returns the region that holds the address, or NULL. */
const struct region *region_table_find(const struct region_table *table, const void *address);

/* Returns false if memory runs out. */
bool region_table_add(struct region_table *table, const struct region *region);

/* `entry` comes from region_table_find. */
void region_table_remove(struct region_table *table, const struct region *entry);

#endif
