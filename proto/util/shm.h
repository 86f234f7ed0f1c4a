/* Makes, checks and maps sealed memfds, and has a few helpers for other descriptors. */
#ifndef PROTO_UTIL_SHM_H
#define PROTO_UTIL_SHM_H

#include "proto/util/error.h"

#include <stdint.h>

/* The new memfd is filled with zeros, and sealed against changes of size. */
enum status shm_create(const char *name, uint64_t size, int *fd, struct error *error);

/* Checks that a client's descriptor can be mapped and used with no risk of SIGBUS. */
enum status shm_inspect(int fd, uint64_t *size, uint64_t *inode, struct error *error);

enum status shm_map(int fd, uint64_t size, void **memory, struct error *error);

/* `memory` may be NULL. */
void shm_unmap(void *memory, uint64_t size);

/* Closes a descriptor unless it is -1, and sets it to -1. The call does not change errno. */
void fd_close(int *fd);

/* The first call makes a non-blocking eventfd readable, and the second makes it unreadable. */
void event_raise(int fd);
void event_clear(int fd);

#endif
