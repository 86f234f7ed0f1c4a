/* A job's seed, which decides what its random steps draw. */
#ifndef PROTO_SEED_H
#define PROTO_SEED_H

#include <stdbool.h>
#include <stdint.h>

/* Items that share a value draw differently if their indexes differ. */
struct seed {
    uint64_t value;
    uint64_t index; /* of the job's first item. The items of a stack count on from it. */
};

/* Reads decimal digits. Returns false if there is anything else, or if the number is too large. */
static inline bool seed_parse(const char *text, uint64_t *value)
{
    *value = 0;
    do {
        if (*text < '0' || *text > '9' || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, *text - '0', value))
            return false;
    } while (*++text);
    return true;
}

#endif
