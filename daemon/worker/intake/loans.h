/* Makes a buffer ready to lend to its client. The slab comes to the device by the same rules as a
 * job's would, and then stays there until it is freed. */
#ifndef DAEMON_WORKER_INTAKE_LOANS_H
#define DAEMON_WORKER_INTAKE_LOANS_H

#include "daemon/worker/intake/client.h"

/* Unless this fails, loans_advance sends the reply. */
enum status loans_begin(struct client *client, uint64_t buffer, struct error *error);

/* Takes a step for each request that waits. Call it before the scheduler starts any batch. */
void loans_advance(struct intake *intake);

#endif
