/* Waiting for the ring. One of the waiting threads is the listener: it watches the ring and the
 * doorbell, and hands out what arrives. The others sleep on condition variables of their own. While
 * there is a listener, no other thread reads the doorbell, so none can take its wake-up.
 *
 * The caller of each function holds the connection's lock. A thread calls wait_once until what it
 * wants has come, and then calls wait_leave. */
#ifndef CLIENT_LIB_WAIT_H
#define CLIENT_LIB_WAIT_H

#include "client/lib/connection.h"

/* Releases the lock while it blocks. It may return before anything has changed. */
void wait_once(cubatch *gpu, struct waiter *waiter, uint64_t deadline_ns);

/* Lets another waiter become the listener, and brings the program's descriptor up to date. */
void wait_leave(cubatch *gpu);

/* Takes finished jobs from the ring and notices if the daemon has gone, without blocking. */
void wait_check(cubatch *gpu);

#endif
