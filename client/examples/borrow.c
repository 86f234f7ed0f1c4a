/* Borrows a buffer: a job writes it, and this process's own CUDA context reads the same memory.
 *
 *     cubatchd &
 *     cc borrow.c -I/usr/local/cuda/include -lcubatch -lcuda && ./a.out
 */
#include <cubatch.h>
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FLOATS 1000

static void stop(const char *what, const char *cause)
{
    (void)fprintf(stderr, "%s: %s\n", what, cause);
    exit(EXIT_FAILURE);
}

static void check_cuda(CUresult result, const char *call)
{
    const char *name = NULL;

    if (result != CUDA_SUCCESS)
        stop(call, cuGetErrorName(result, &name) ? "an unknown error" : name);
}

#define CHECK(call) check_cuda(call, #call)

/* The daemon's number for the GPU may differ from ours, so the loan has its UUID. */
static int find_gpu(const struct cubatch_loan *loan, CUdevice *device)
{
    int count = 0;
    CUuuid uuid;

    CHECK(cuDeviceGetCount(&count));
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CHECK(cuDeviceGet(device, ordinal));
        CHECK(cuDeviceGetUuid(&uuid, *device));
        if (memcmp(uuid.bytes, loan->uuid, sizeof uuid.bytes) == 0)
            return ordinal;
    }
    stop("cannot borrow", "CUDA_VISIBLE_DEVICES hides the daemon's GPU");
    return -1;
}

static CUdeviceptr map(const struct cubatch_loan *loan, int ordinal)
{
    const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes a descriptor as a pointer
    void *descriptor = (void *)(intptr_t)loan->fd;
    CUmemGenericAllocationHandle memory = 0;
    CUdeviceptr address = 0;

    CHECK(cuMemImportFromShareableHandle(&memory, descriptor,
                                         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    CHECK(cuMemAddressReserve(&address, loan->size, 0, 0, 0));
    CHECK(cuMemMap(address, loan->size, 0, memory, 0));
    CHECK(cuMemSetAccess(address, loan->size, &access, 1));
    /* The mapping keeps the memory without the handle and the descriptor. */
    CHECK(cuMemRelease(memory));
    (void)close(loan->fd);
    return address;
}

int main(void)
{
    static float values[FLOATS];
    struct cubatch_job job = {.format = CUBATCH_F32,
                              .input = {{.data = values, .size = sizeof values}},
                              .output = {.size = sizeof values}};
    struct cubatch_loan loan;
    cubatch *gpu = NULL;
    CUcontext context = NULL;
    CUdevice device = 0;
    int right = 0;

    if (cubatch_connect(NULL, &gpu) ||
        cubatch_buffer_alloc_lendable(gpu, sizeof values, &job.output.buffer) ||
        cubatch_buffer_lend(gpu, job.output.buffer, &loan))
        stop("cannot borrow", cubatch_last_error());
    if (loan.memory != CUBATCH_CUDA_MEMORY)
        stop("cannot borrow", "the daemon is not on a GPU");

    CHECK(cuInit(0));
    const int ordinal = find_gpu(&loan, &device);
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxPushCurrent(context));
    const CUdeviceptr address = map(&loan, ordinal);

    for (int i = 0; i < FLOATS; i++)
        values[i] = (float)i;
    if (cubatch_run(gpu, "scale=2:1", &job, NULL))
        stop("the job failed", cubatch_last_error());
    /* A real program would give `address` to its own kernels. */
    CHECK(cuMemcpyDtoH(values, address, sizeof values));
    for (int i = 0; i < FLOATS; i++)
        right += values[i] == (float)(2 * i + 1);
    printf("%d of %d values are right\n", right, FLOATS);

    CHECK(cuMemUnmap(address, loan.size));
    CHECK(cuMemAddressFree(address, loan.size));
    cubatch_close(gpu);
    return right == FLOATS ? EXIT_SUCCESS : EXIT_FAILURE;
}
