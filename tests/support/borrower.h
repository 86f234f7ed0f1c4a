/* Maps a lent buffer as a client would: with mmap on the CPU, and through the driver on a GPU. Any
 * failure fails the test. */
#ifndef TESTS_SUPPORT_BORROWER_H
#define TESTS_SUPPORT_BORROWER_H

#include <cubatch.h>

struct borrowed {
    struct cubatch_loan loan; /* Its descriptor has been closed. */
    uint8_t *host;
    uint64_t device;
};

struct borrowed borrowed_map(cubatch *gpu, cubatch_buffer buffer);
void borrowed_unmap(const struct borrowed *borrowed);

/* Returns a copy of the whole mapping, which the caller frees. */
uint8_t *borrowed_read(const struct borrowed *borrowed);

#endif
