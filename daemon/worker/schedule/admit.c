#include "daemon/worker/schedule/admit.h"

#include "daemon/worker/run/launch.h"
#include "daemon/worker/schedule/fill.h"
#include "daemon/worker/schedule/finish.h"
#include "daemon/worker/schedule/route.h"

#include <inttypes.h>
#include <stdio.h>

/* Finds or makes the user, and counts a client. It returns NULL if memory runs out. */
static struct scheduled_user *get_user(struct scheduler *scheduler, uint32_t uid)
{
    struct scheduled_user *user = NULL;

    list_for_each (node, &scheduler->users)
        if (container_of(node, struct scheduled_user, link)->uid == uid)
            user = container_of(node, struct scheduled_user, link);
    if (!user && (user = calloc(1, sizeof *user))) {
        user->uid = uid;
        list_init(&user->link);
        list_append(&scheduler->users, &user->link);
    }
    if (user)
        user->clients++;
    return user;
}

static void put_user(struct scheduled_user *user)
{
    if (!user || --user->clients)
        return;
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++)
        shares_clear(&user->queues[lane_class].clients);
    list_remove(&user->link);
    free(user);
}

enum status scheduler_add_client(struct scheduler *scheduler, struct scheduled_client *client,
                                 uint64_t session, const struct attach_info *info,
                                 uint32_t client_count, struct error *error)
{
    client->ring.completions = &scheduler->completions;
    client->ring.owner =
        (struct region_owner){.session = session,
                              .account = memory_open_account(&scheduler->memory, info->uid),
                              .blocking = scheduler->setup.blocking};
    client->user = get_user(scheduler, info->uid);
    client->usage = &scheduler->setup.counters->users[info->usage_row];
    corrections_init(&client->ring.corrections);
    list_init(&client->ring.unpublished);
    list_init(&client->ring.videos);
    list_init(&client->expiry.link);
    if (!client->user || !client->ring.owner.account)
        return failure_memory(error);
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++) {
        struct user_queue *user = client->queues[lane_class].user =
            &client->user->queues[lane_class];

        if (shares_reserve(&scheduler->classes[lane_class].queue.users, client_count, error) ||
            shares_reserve(&user->clients, client->user->clients, error))
            return error_status(error);
    }
    return STATUS_OK;
}

void scheduler_close_client(struct scheduler *scheduler, struct scheduled_client *client)
{
    static const struct error gone = {.status = STATUS_DISCONNECTED};

    client->ring.closed = true;
    for (int lane_class = 0; lane_class < LANE_CLASSES; lane_class++) {
        struct class_state *class = &scheduler->classes[lane_class];
        struct client_queue *own = &client->queues[lane_class];

        for (struct job *job; (job = own->first); finish_abandon(scheduler, job, &gone))
            queue_remove(&class->queue, own, NULL, job);
        pace_release(&class->pace, own);
    }
}

void scheduler_remove_client(struct scheduled_client *client)
{
    assert(client->ring.job_count == 0 && client->ring.owner.region_count == 0);
    list_remove(&client->ring.unpublished);
    list_remove(&client->expiry.link);
    put_user(client->user);
    memory_close_account(client->ring.owner.account);
}

static enum status admit_planned(struct scheduler *scheduler, struct job *job, uint64_t now_ns,
                                 struct error *error)
{
    struct program *const *programs = job_programs(job);
    bool staged = false;

    for (unsigned i = 0; i < PIPELINE_KERNELS_MAX && programs[i]; i++)
        if (program_check(programs[i], now_ns, error))
            return error_status(error);
    if (job->kind == JOB_LAUNCH && launch_check_shape(job, error))
        return error_status(error);
    if (!job->memory.uses_device)
        return STATUS_OK;
    if (memory_check_size(&scheduler->memory, "job", memory_needed(&job->memory), error)) {
        char what[48];

        (void)snprintf(what, sizeof what, "refusing a job of user %" PRIu32, job_account(job)->uid);
        log_seldom(&scheduler->refusals, what, error->message);
        return error_status(error);
    }
    for (unsigned i = 0; i < job->memory.ref_count; i++)
        staged |= !job->memory.refs[i].region->is_slab && !job->memory.refs[i].region->device;
    counter_add(&scheduler->setup.counters->jobs_staged, staged);
    /* Data that is on the device already does not cross PCIe, so it counts for less. */
    if (job->kind != JOB_LAUNCH) {
        const uint64_t resident = job_resident_bytes(job);

        job->moved_bytes -=
            resident - (resident >> scheduler->setup.backend->tuning.resident_shift);
    }
    return STATUS_OK;
}

/* This is out of line, so that a direct job does not pay for its registers. */
__attribute__((noinline)) static enum status admit_any(struct scheduler *scheduler, struct job *job,
                                                       uint64_t now_ns, struct error *error)
{
    if (job->lane_class != LANE_LIGHT && admit_planned(scheduler, job, now_ns, error))
        return error_status(error);
    fill_classify(scheduler, job);
    if (job_is_staged(job))
        job->lane_class = (uint8_t)route_choose_first_class(scheduler, job, now_ns);
    scheduler->classes[job->lane_class].suspects += job->suspect;
    scheduler_enqueue(scheduler, job, now_ns);
    return STATUS_OK;
}

enum status scheduler_admit(struct scheduler *scheduler, struct job *job, uint64_t now_ns,
                            struct error *error)
{
    const struct estimator *estimator = &scheduler->estimator;

    if (job->is_direct && job->lane_class == LANE_LIGHT && !job->suspect) {
        const float steps_ns = estimate_node(estimator, job, job->plan->nodes, job->length);

        if (steps_ns <= scheduler->light_ns) {
            job->cost_ns = estimate_with_copies(estimator, job, steps_ns);
            scheduler_enqueue(scheduler, job, now_ns);
            return STATUS_OK;
        }
    }
    return admit_any(scheduler, job, now_ns, error);
}
