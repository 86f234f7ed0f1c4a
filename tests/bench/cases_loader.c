/* The loader for training: alone, beside a DataLoader, and feeding a training loop. */
#include "tests/bench/model_cases.h"

#include <limits.h>
#include <unistd.h>

#define TORCH_MODULES "torch torchvision cv2 PIL"

/* A window has many batches, or steps of training. */
static const struct crowd loading = {.members = 1, .repeat_ms = 700};
static const struct crowd loading_in_workers = {.members = 1, .repeat_ms = 1000};
static const struct crowd training = {.members = 1, .repeat_ms = 2100};

static double loader_rate; /* This is 0 until it has been measured without a failure. */

/* Runs a script's trials with a daemon of their own. The script finds the library from the path of
 * this program. */
static void run_with_daemon(struct bench *bench, struct crowd crowd, struct script script,
                            const char *const *names, unsigned count, struct outcome *outcomes)
{
    struct trial trials[TRIALS_MAX];
    char program[PATH_MAX] = "";

    bench->failed |= readlink("/proc/self/exe", program, sizeof program - 1) < 0;
    if (!bench_start_daemon(bench, NULL))
        return;
    script.arguments[1] = program;
    script.arguments[2] = bench->daemon.socket;
    for (unsigned i = 0; i < count; i++)
        trials[i] = (struct trial){names[i], load_script, &script};
    bench_run(bench, crowd, trials, count, outcomes);
    bench_stop_daemon(bench);
}

/* Returns NULL if the case cannot run. */
static const struct photos *photos_and_torch(struct bench *bench, const char **python)
{
    *python = python_with(TORCH_MODULES);
    return bench_has(bench, *python, "PyTorch") ? photo_files_for(bench) : NULL;
}

/* On the CPU backend, the batches are NumPy's if there is no PyTorch. */
void case_loader_cubatch(struct bench *bench)
{
    static const char *const names[] = {"loader_cubatch", "loader_cubatch_bytes"};
    const char *python = python_with(TORCH_MODULES);
    const struct photos *photos =
        bench_has(bench, python || !bench->has_gpu, "PyTorch") ? photo_files_for(bench) : NULL;
    struct outcome outcomes[2] = {0};

    if (!photos)
        return;

    const struct script script = {
        python ? python : find_python_for_files(), "loader_cubatch.py", {photos->folder}};
    run_with_daemon(bench, loading, script, names, 2, outcomes);
    loader_rate = unless_failed(bench, outcomes[0].rate.median);
    if (jpeg_decoder_rate() > 0)
        compare(bench, "loader_vs_decoder", loader_rate, jpeg_decoder_rate(), AT_LEAST(0.7));
}

void case_loader_torch(struct bench *bench)
{
    const char *python = NULL;
    const struct photos *photos = photos_and_torch(bench, &python);

    if (!photos)
        return;

    const struct script script = {python, "loader_torch.py", {photos->folder, bench->backend}};
    const struct trial trials[] = {{"loader_torch_pillow", load_script, &script},
                                   {"loader_torch_tensors", load_script, &script}};
    struct outcome outcomes[2];
    bench_run(bench, loading_in_workers, trials, 2, outcomes);

    const bool first_is_faster = outcomes[0].rate.median > outcomes[1].rate.median;
    compare(bench, "loader_vs_torch", loader_rate, outcomes[!first_is_faster].rate.median,
            NO_TARGET);
}

void case_loader_training(struct bench *bench)
{
    static const char *const names[] = {"training_resident", "training_loader",
                                        "training_loader_default"};
    const char *python = NULL;
    const struct photos *photos = photos_and_torch(bench, &python);
    struct outcome outcomes[3] = {0};

    if (!photos)
        return;
    run_with_daemon(bench, training,
                    (struct script){python, "loader_training.py", {photos->folder}}, names, 3,
                    outcomes);

    const double resident = outcomes[0].rate.median;
    compare(bench, "training_vs_resident", outcomes[1].rate.median, resident, AT_LEAST(0.9));
    compare(bench, "training_default_vs_resident", outcomes[2].rate.median, resident, NO_TARGET);
}
