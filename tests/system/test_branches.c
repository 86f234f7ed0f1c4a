/* Random pipelines with branches. Each result must equal that of its own chain, run alone. */
#include "tests/support/trial.h"

/* One chain of a random pipeline. */
struct branch {
    char text[TEXT_BYTES];
    char path[TEXT_BYTES]; /* all of its steps from the job's input on */
    struct shape shape;
    bool can_continue;
    bool is_read;
};

static void random_branch(uint64_t *seed, const struct shape *in, const uint8_t *item,
                          struct branch *branches, unsigned index)
{
    static const char *const records[] = {"stats", "histogram", "summary", "bbox"};
    struct branch *branch = &branches[index];
    struct branch *source = &branches[random_below(seed, index + 1)];

    *branch = (struct branch){.shape = *in};
    if (source->can_continue) {
        append(branch->text, "[c%u]", (unsigned)(source - branches));
        append(branch->path, "%s", source->path);
        branch->shape = source->shape;
        source->is_read = true;
    }
    branch->can_continue = true;
    for (unsigned step = 0, steps = 1 + random_below(seed, 3); step < steps && branch->can_continue;
         step++) {
        const bool is_record = random_below(seed, 4) == 0;
        char text[TEXT_BYTES] = "";

        if (is_record)
            append(text, "%s",
                   records[random_below(seed, 3 + (branch->shape.format == FORMAT_GRAY))]);
        else if (shape_family(&branch->shape) == FAMILY_PIXELS && random_below(seed, 8) == 0)
            append(text, "%s", random_below(seed, 2) ? "diff" : "background=0.3");
        else
            random_step(seed, &branch->shape, 60, text, sizeof text);
        append(branch->text, "%s%s", step ? "," : "", text);
        append(branch->path, "%s%s", *branch->path ? "," : "", text);
        if (!is_record)
            free(required(reference_run(branch->path, in, item, &branch->shape)));
        branch->can_continue = !is_record && shape_family(&branch->shape) == FAMILY_PIXELS;
    }
    append(branch->text, "[c%u]", index);
}

/* The text has the chains in any order, so some start from labels that come later. */
static struct trial random_trial(uint64_t *seed)
{
    const unsigned count = 1 + random_below(seed, 6);
    const unsigned first = random_below(seed, count);
    struct trial trial = {.in = random_image(seed, 90)};
    uint8_t *item = required(calloc(1, trial.in.size));
    struct branch branches[6];

    trial.stack = random_below(seed, 2) ? random_below(seed, 9) : 0;
    trial.is_padded = random_below(seed, 2);
    for (unsigned i = 0; i < count; i++)
        random_branch(seed, &trial.in, item, branches, i);
    for (unsigned i = 0; i < count; i++) {
        const struct branch *branch = &branches[(first + i) % count];

        append(trial.text, "%s%s", i ? ";\n" : "", branch->text);
        if (!branch->is_read)
            memcpy(trial.chains[trial.result_count++], branch->path, TEXT_BYTES);
    }
    free(item);
    return trial;
}

/* The steps take tens of times as long under a sanitizer. */
#ifdef CUBATCH_SANITIZED
#define BRANCH_ROUNDS 100
#else
#define BRANCH_ROUNDS 600
#endif

TEST(random_branches_equal_their_separate_chains)
{
    struct client client = client_join(&fixture_daemon);
    uint64_t seed = 1;

    for (int round = 0; round < BRANCH_ROUNDS; round++) {
        const struct trial trial = random_trial(&seed);

        check_trial(&client, &trial, (enum route)(round % ROUTES), &seed);
    }
    client_leave(&client);
}

FIXTURE_MAIN(cmocka_unit_test(random_branches_equal_their_separate_chains))
