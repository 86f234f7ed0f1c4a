/* Creates and destroys regions, in this process and in the daemon. */
#ifndef CLIENT_LIB_REGIONS_H
#define CLIENT_LIB_REGIONS_H

#include "client/lib/connection.h"

/* The caller sets the region's `size` and `is_internal`, and this fills in the rest. */
enum status region_create(cubatch *gpu, struct region *region, struct error *error);

/* Returns false if no region of that kind starts at `data`. */
bool region_destroy(cubatch *gpu, const void *data, bool is_internal);

/* Unmaps every region of a connection that is closing, without telling the daemon. */
void regions_clear(cubatch *gpu);

#endif
