/* Staging regions. A blocking call copies memory that is in no region through one of these. They
 * are kept in a pool, because making a region costs more than most jobs do. */
#ifndef CLIENT_LIB_STAGING_H
#define CLIENT_LIB_STAGING_H

#include "client/lib/connection.h"

#define STAGING_ALIGNMENT 256U
/* No machine has this much memory, and a sum of such sizes cannot overflow. */
#define SPAN_BYTES_MAX (UINT64_C(1) << 56)

struct staging {
    struct list link;
    struct region region;
};

/* Lends the caller a region of at least `size` bytes, which no other call uses until it is
 * returned. */
enum status staging_borrow(cubatch *gpu, uint64_t size, struct staging **borrowed,
                           struct error *error);
void staging_return(cubatch *gpu, struct staging *staging);

/* Frees the pool of a connection that is closing. regions_clear unmaps its regions. */
void staging_clear(cubatch *gpu);

#endif
