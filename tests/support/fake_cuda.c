/* An imitation of the driver calls that a borrower makes, compiled against the real cuda.h. Its
 * device memory is the memfd of a daemon on the CPU. It refuses what the driver would refuse, and
 * tests steer it through its variables. */
#include <cubatch.h>
#include <cuda.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The daemon's GPU is the second of two. Each byte of a UUID is the GPU's number plus 0xA0. */
#define DEVICES 2
#define LENDER 1
#define UUID_BYTE 0xA0

char fake_failing[64];    /* The call of this name fails. */
atomic_int fake_queued;   /* A test raises this to start a kernel, */
atomic_int fake_finished; /* and this to end it. */
atomic_int fake_held;     /* handles, reserved ranges, mappings and events */
atomic_int fake_imports;  /* ever */
atomic_int fake_stream_records;
atomic_int fake_context_records;
atomic_int fake_early_unmaps; /* while a kernel was running */

struct CUctx_st {
    int device;
};

struct CUevent_st {
    int queued;
};

static struct CUctx_st contexts[DEVICES];
static atomic_bool is_initialised;
static _Thread_local CUcontext stack[8];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;

#define REQUIRE(condition, code)                                                                   \
    if (!(condition))                                                                              \
    return code
#define ENTER()                                                                                    \
    REQUIRE(is_initialised, CUDA_ERROR_NOT_INITIALIZED);                                           \
    REQUIRE(strcmp(fake_failing, __func__) != 0, CUDA_ERROR_UNKNOWN)
#define ENTER_CONTEXT()                                                                            \
    ENTER();                                                                                       \
    REQUIRE(depth &&stack[depth - 1] == &contexts[LENDER], CUDA_ERROR_INVALID_CONTEXT)
#define VALID(condition) REQUIRE(condition, CUDA_ERROR_INVALID_VALUE)

static void *pointer_to(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* With LD_PRELOAD, this makes a C program take a daemon on the CPU for one on a GPU. */
int cubatch_buffer_lend(cubatch *gpu, cubatch_buffer buffer, struct cubatch_loan *loan)
{
    int (*real)(cubatch *, cubatch_buffer, struct cubatch_loan *) = NULL;

    *(void **)&real = dlsym(RTLD_NEXT, __func__);
    const int status = real(gpu, buffer, loan);
    if (!status) {
        loan->memory = CUBATCH_CUDA_MEMORY;
        memset(loan->uuid, UUID_BYTE + LENDER, sizeof loan->uuid);
    }
    return status;
}

CUresult cuInit(unsigned int Flags)
{
    VALID(Flags == 0);
    REQUIRE(strcmp(fake_failing, __func__) != 0, CUDA_ERROR_NO_DEVICE);
    is_initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    *pStr = error == CUDA_ERROR_UNKNOWN ? "CUDA_ERROR_UNKNOWN" : NULL;
    return *pStr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER();
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER();
    VALID(ordinal >= 0 && ordinal < DEVICES);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
    ENTER();
    memset(uuid->bytes, UUID_BYTE + dev, sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    ENTER();
    VALID(dev >= 0 && dev < DEVICES);
    *pctx = &contexts[dev];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    ENTER();
    VALID(depth < 8);
    stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    ENTER_CONTEXT();
    *pctx = stack[--depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    *pctx = depth ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER_CONTEXT();
    fake_finished = fake_queued;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    const CUstreamCaptureMode earlier = capture_mode;

    capture_mode = *mode;
    *mode = earlier;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
    ENTER_CONTEXT();
    VALID(Flags == CU_EVENT_DISABLE_TIMING);
    *phEvent = calloc(1, sizeof **phEvent);
    REQUIRE(*phEvent, CUDA_ERROR_OUT_OF_MEMORY);
    fake_held++;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    ENTER_CONTEXT();
    REQUIRE(hStream == CU_STREAM_LEGACY, CUDA_ERROR_INVALID_HANDLE); // NOLINT(*-int-to-ptr)
    hEvent->queued = fake_queued;
    fake_stream_records++;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12050
CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
    ENTER();
    REQUIRE(hCtx == &contexts[LENDER], CUDA_ERROR_INVALID_HANDLE);
    hEvent->queued = fake_queued;
    fake_context_records++;
    return CUDA_SUCCESS;
}
#endif

CUresult cuEventQuery(CUevent hEvent)
{
    ENTER_CONTEXT();
    REQUIRE(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return fake_finished >= hEvent->queued ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    ENTER_CONTEXT();
    free(hEvent);
    fake_held--;
    return CUDA_SUCCESS;
}

/* A handle is a descriptor of the fake's own, with high bits that a narrow type would lose. */
#define HANDLE_MARK (1ULL << 40)

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType)
{
    ENTER_CONTEXT();
    VALID(shHandleType == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);

    const int fd = dup((int)(intptr_t)osHandle);
    VALID(fd >= 0);
    *handle = HANDLE_MARK + (unsigned)fd;
    fake_held++;
    fake_imports++;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER_CONTEXT();
    VALID((handle & HANDLE_MARK) && close((int)(handle - HANDLE_MARK)) == 0);
    fake_held--;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    ENTER_CONTEXT();
    VALID(size % (2 << 20) == 0 && !alignment && !addr && !flags);

    void *range = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(range != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    *ptr = (uintptr_t)range;
    fake_held++;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
    ENTER_CONTEXT();
    VALID(munmap(pointer_to(ptr), size) == 0);
    fake_held--;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    const int fd = (int)(handle - HANDLE_MARK);
    struct stat file;

    ENTER_CONTEXT();
    VALID((handle & HANDLE_MARK) && fstat(fd, &file) == 0 && (size_t)file.st_size == size);
    VALID(!offset && !flags);
    VALID(mmap(pointer_to(ptr), size, PROT_NONE, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED);
    fake_held++;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
    ENTER_CONTEXT();
    VALID(mmap(pointer_to(ptr), size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
          MAP_FAILED);
    fake_early_unmaps += fake_finished < fake_queued;
    fake_held--;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    ENTER_CONTEXT();
    VALID(count == 1 && desc->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
          desc->location.id == LENDER && desc->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    VALID(mprotect(pointer_to(ptr), size, PROT_READ | PROT_WRITE) == 0);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
    ENTER_CONTEXT();
    memcpy(dstHost, pointer_to(srcDevice), ByteCount);
    return CUDA_SUCCESS;
}
