#include "client/cli/commands/run_order.h"

#include "client/cli/io.h"

#include <stdio.h>
#include <stdlib.h>

bool order_init(struct line_order *order, size_t count)
{
    *order = (struct line_order){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .turns = calloc(count, sizeof *order->turns)};
    for (; order->turns && order->count < count; order->count++)
        order->turns[order->count].order = order;
    return order->turns;
}

static void print_next(struct line_order *order)
{
    char *line = order->turns[order->printed++].line;

    /* The stream remembers a failed write, and finish_output reports it. */
    if (line && fputs(line, stdout) < 0)
        (void)check_output();
    free(line);
}

void order_settle(struct turn *turn, char *line)
{
    struct line_order *order = turn->order;

    pthread_mutex_lock(&order->lock);
    turn->is_settled = true;
    turn->line = line;
    while (order->printed < order->count && order->turns[order->printed].is_settled)
        print_next(order);
    pthread_mutex_unlock(&order->lock);
}

void order_close(struct line_order *order)
{
    while (order->printed < order->count)
        print_next(order);
    free(order->turns);
    pthread_mutex_destroy(&order->lock);
}
