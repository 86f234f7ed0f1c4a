/* Prints the lines of still images in the order of their files, whichever finishes first. */
#ifndef CLIENT_CLI_COMMANDS_RUN_ORDER_H
#define CLIENT_CLI_COMMANDS_RUN_ORDER_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* One file's place in the order. */
struct turn {
    struct line_order *order;
    bool is_settled;
    char *line;
};

struct line_order {
    pthread_mutex_t lock;
    struct turn *turns;
    size_t count;
    size_t printed;
};

/* Returns false if memory runs out. Call order_close whether or not this succeeds. */
bool order_init(struct line_order *order, size_t count);

/* Takes over a file's line, or NULL if the later files need not wait for it. Call it once at most
 * for each turn. */
void order_settle(struct turn *turn, char *line);

/* Also prints the lines that wait for a file that was never started. */
void order_close(struct line_order *order);

#endif
