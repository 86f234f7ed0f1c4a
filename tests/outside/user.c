/* Built as C and as C++. */
#include <cubatch.h>
#include <stdio.h>

int main(void)
{
    static struct cubatch_job job;
    static struct cubatch_result result;
    cubatch *gpu = NULL;

    job.input[0].data = "\1\2\11";
    job.input[0].size = 3;
    if (cubatch_connect(NULL, &gpu) || cubatch_run(gpu, "stats", &job, &result))
        (void)fprintf(stderr, "%s\n", cubatch_last_error());
    cubatch_close(gpu);
    return result.record.stats.sum != 12;
}
