/* Sealed memfds, and descriptors in general. */
#ifndef PROTO_UTIL_SHM_H
#define PROTO_UTIL_SHM_H

#include "proto/util/error.h"

#include <stdint.h>

/* Zero-filled, and sealed against changes of size. */
enum status shm_create(const char *name, uint64_t size, int *fd, struct error *error);

/* Checks that a client's descriptor can be mapped and used with no risk of SIGBUS. */
enum status shm_inspect(int fd, uint64_t *size, uint64_t *inode, struct error *error);

enum status shm_map(int fd, uint64_t size, void **memory, struct error *error);

/* Takes NULL. */
void shm_unmap(void *memory, uint64_t size);

/* Closes a descriptor unless it is -1, and leaves -1. Keeps errno. */
void fd_close(int *fd);

/* Make a non-blocking eventfd readable, and unreadable. */
void event_raise(int fd);
void event_clear(int fd);

#endif
