/* Launches steps on a backend with no daemon, at any pitch and alignment, and checks every byte.
 *
 * Each plane has an allocation that ends with its last byte, so a memory checker sees any read
 * past it. Padding is poisoned, and must come back untouched. */
#ifndef TESTS_SUPPORT_LAUNCH_ITEMS_H
#define TESTS_SUPPORT_LAUNCH_ITEMS_H

#include "kernels/backend/backend.h"
#include "kernels/pipeline/plan.h"
#include "tests/support/check.h"

#define ITEMS_MAX 48

extern struct backend *backend; /* The test opens it. */
extern struct error backend_error;
/* Unless this is 0, each item's work is cut into up to this many portions. */
extern unsigned portions_max;

#define assert_backend(call) assert_string_equal((call) ? backend_error.message : "", "")

struct buffer {
    uint8_t *host; /* what the device's copy holds, or should come to */
    uint8_t *device;
    uint64_t size;
};

struct item {
    char text[768];
    struct shape in;
    void (*fill)(uint64_t *seed, const struct shape *shape, uint8_t *bytes); /* or NULL */
    bool is_aligned; /* Its rows start at multiples of 16 bytes. */
    struct seed seed;
    struct shape out;
    struct buffer planes[PLANES_MAX];
    struct buffer output;
    struct buffer state;
    struct buffer workspace;
};

/* Makes one launch for each kind of step among the items. Returns how many of them were flat. */
unsigned run_items(uint64_t *seed, struct item *items, unsigned count);

#endif
