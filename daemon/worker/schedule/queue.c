#include "daemon/worker/schedule/queue.h"

#define PROMPT_CREDITS 4U

static bool has_turn(const struct queue *queue, const struct user_queue *user)
{
    return queue->current && queue->current->user == user;
}

/* A user is in the heap while one of their clients is, except during their own turn. */
static void place_user(struct queue *queue, struct user_queue *user)
{
    const bool belongs = user->clients.count && !has_turn(queue, user);

    if (belongs != user->share.is_in_heap)
        (belongs ? shares_insert : shares_remove)(&queue->users, &user->share);
}

static void insert(struct client_queue *client)
{
    client->priority = (uint8_t)(__builtin_ctz(client->first->cost_factor) / 2);
    client->user->counts[client->priority]++;
    shares_insert(&client->user->clients, &client->share);
}

static void extract(struct client_queue *client)
{
    client->user->counts[client->priority]--;
    shares_remove(&client->user->clients, &client->share);
}

/* A user pays at the rate of their highest priority that is waiting. So a client with low priority
 * takes nothing from its user's share. */
static uint8_t factor_of(const struct user_queue *user)
{
    return user->counts[0]   ? COST_FACTOR_HIGH
           : user->counts[1] ? COST_FACTOR_NORMAL
                             : COST_FACTOR_LOW;
}

void queue_join(struct queue *queue, struct client_queue *client)
{
    const struct job *job = client->first;
    struct user_queue *user = client->user;
    const bool user_was_idle = !user->clients.count && !has_turn(queue, user);
    const uint64_t credit = queue_credit(queue, job->cost_ns, job->cost_factor);
    /* A prompt client has not been idle, so it is owed what it has missed. */
    const bool is_prompt = job->parts || queue_is_prompt(client, job);
    const struct arrival arrival = {.cost = min_u64(job->cost_ns, queue->turn_max_ns) *
                                            job->cost_factor,
                                    .debt_max = credit,
                                    .credit_max = is_prompt ? PROMPT_CREDITS * credit : credit};

    if (user_was_idle)
        shares_arrive(&queue->users, &user->share, &arrival, queue_is_empty(queue));
    shares_arrive(&user->clients, &client->share, &arrival, user_was_idle);
    insert(client);
    place_user(queue, user);
}

const struct client_queue *queue_next_client(const struct queue *queue)
{
    const struct user_queue *user = container_of(queue->users.heap[0], struct user_queue, share);

    return container_of(user->clients.heap[0], struct client_queue, share);
}

void queue_begin_turn(struct queue *queue)
{
    struct user_queue *user = container_of(shares_pop(&queue->users), struct user_queue, share);
    struct client_queue *client =
        container_of(shares_pop(&user->clients), struct client_queue, share);

    client->user_factor = factor_of(user);
    user->counts[client->priority]--;
    queue->current = client;
    queue->turn_end_ns = queue->turn_min_ns;
}

/* Charges the turn, and leaves the current client out of the heap. */
static struct client_queue *close_turn(struct queue *queue)
{
    struct client_queue *client = queue->current;

    client->share.served += queue->turn_served;
    client->user->share.served += queue->turn_ns * client->user_factor;
    queue->current = NULL;
    queue->turn_ns = queue->turn_served = 0;
    return client;
}

void queue_end_turn(struct queue *queue)
{
    if (!queue->current)
        return;

    struct client_queue *client = close_turn(queue);
    if (client->first)
        insert(client);
    place_user(queue, client->user);
}

void queue_park(struct queue *queue)
{
    struct client_queue *client = close_turn(queue);

    client->next_parked = NULL;
    *(queue->parked ? &queue->last_parked->next_parked : &queue->parked) = client;
    queue->last_parked = client;
    place_user(queue, client->user);
}

void queue_pass_over(struct queue *queue)
{
    struct share *share = &queue->current->share;
    struct user_queue *user = queue->current->user;

    share->served = max_u64(share->served, user->clients.most_served);
    if (user->clients.count == 0)
        user->share.served = max_u64(user->share.served, queue->users.most_served);
    queue_park(queue);
}

void queue_unpark_all(struct queue *queue)
{
    for (; queue->parked; queue->parked = queue->parked->next_parked)
        queue_join(queue, queue->parked);
}

static void link_first(struct client_queue *client, struct job *job)
{
    job->next = client->first;
    client->last = client->first ? client->last : job;
    client->first = job;
}

void queue_push_front(struct queue *queue, struct client_queue *client, struct job *job)
{
    link_first(client, job);
    if (!job->next)
        queue_join(queue, client);
}

void queue_push_holder(struct queue *queue, struct client_queue *client, struct job *job)
{
    struct job *before = client->first;

    if (!before || !job_holds_memory(before)) {
        queue_push_front(queue, client, job);
        return;
    }
    if (job_holds_memory(client->last))
        before = client->last;
    while (before->next && job_holds_memory(before->next))
        before = before->next;
    job->next = before->next;
    before->next = job;
    client->last = job->next ? client->last : job;
}

void queue_bring_forward(struct queue *queue, struct job *before)
{
    struct client_queue *client = queue->current;
    struct job *job = before->next;

    before->next = job->next;
    client->last = job->next ? client->last : before;
    link_first(client, job);
}

void queue_undo_pop(struct queue *queue, struct client_queue *client, struct job *job)
{
    queue_end_turn(queue);
    if (client->first)
        extract(client);
    link_first(client, job);
    queue->current = client;
    place_user(queue, client->user);
}

void queue_remove(struct queue *queue, struct client_queue *client, struct job *before,
                  struct job *job)
{
    *(before ? &before->next : &client->first) = job->next;
    if (client->last == job)
        client->last = before;
    if (!client->first && client == queue->current) {
        queue_end_turn(queue);
    } else if (!client->first) {
        extract(client);
        place_user(queue, client->user);
    }
}

void queue_correct(struct queue *queue, struct client_queue *client, int64_t ns,
                   uint8_t cost_factor)
{
    shares_add(&client->user->clients, &client->share, ns * cost_factor);
    shares_add(&queue->users, &client->user->share, ns * client->user_factor);
}
