#include "tests/support/borrower.h"

#include "tests/support/fixture.h"

#include <sys/mman.h>
#include <unistd.h>

#ifdef CUBATCH_HAVE_CUDA
#include <cuda.h>
#include <dlfcn.h>

/* The driver is loaded at run time, so that the program also starts without one. */
static void *find_call(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *call = library ? dlsym(library, name) : NULL;

    if (!call)
        fail_msg("cannot find %s: %s", name, dlerror());
    return required(call);
}

/* The two levels give the name that cuda.h has put in place of the plain one. */
#define TEXT_OF(name) #name
#define CALL(name, ...)                                                                            \
    assert_int_equal((__extension__(__typeof__(&(name))) find_call(TEXT_OF(name)))(__VA_ARGS__),   \
                     CUDA_SUCCESS)

static int enter_context(const struct cubatch_loan *loan)
{
    CUcontext context = NULL;
    CUdevice device = 0;
    CUuuid uuid;
    int count = 0;

    CALL(cuInit, 0);
    CALL(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CALL(cuDeviceGet, &device, ordinal);
        CALL(cuDeviceGetUuid, &uuid, device);
        if (memcmp(uuid.bytes, loan->uuid, sizeof uuid.bytes) != 0)
            continue;
        CALL(cuDevicePrimaryCtxRetain, &context, device);
        CALL(cuCtxPushCurrent, context);
        return ordinal;
    }
    fail_msg("none of %d GPUs has the loan's UUID, which starts %02x%02x", count, loan->uuid[0],
             loan->uuid[1]);
    return -1;
}

static uint64_t map_device(const struct cubatch_loan *loan)
{
    const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, enter_context(loan)},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    void *descriptor = (void *)(intptr_t)loan->fd; // NOLINT(performance-no-int-to-ptr)
    CUmemGenericAllocationHandle memory = 0;
    CUdeviceptr address = 0;

    CALL(cuMemImportFromShareableHandle, &memory, descriptor,
         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    CALL(cuMemAddressReserve, &address, loan->size, 0, 0, 0);
    CALL(cuMemMap, address, loan->size, 0, memory, 0);
    CALL(cuMemSetAccess, address, loan->size, &access, 1);
    CALL(cuMemRelease, memory);
    return address;
}

static void unmap_device(const struct borrowed *borrowed)
{
    CUcontext context = NULL;

    CALL(cuMemUnmap, borrowed->device, borrowed->loan.size);
    CALL(cuMemAddressFree, borrowed->device, borrowed->loan.size);
    CALL(cuCtxPopCurrent, &context);
}

static void read_device(const struct borrowed *borrowed, uint8_t *bytes)
{
    CALL(cuMemcpyDtoH, bytes, borrowed->device, borrowed->loan.size);
}
#else
#define map_device(loan) (abort(), 0)
#define unmap_device(borrowed) abort()
#define read_device(borrowed, bytes) abort()
#endif

struct borrowed borrowed_map(cubatch *gpu, cubatch_buffer buffer)
{
    struct borrowed borrowed = {0};
    const struct cubatch_loan *loan = &borrowed.loan;

    assert_ok(cubatch_buffer_lend(gpu, buffer, &borrowed.loan));
    if (loan->memory == CUBATCH_CUDA_MEMORY)
        borrowed.device = map_device(loan);
    else
        borrowed.host = mmap(NULL, loan->size, PROT_READ, MAP_SHARED, loan->fd, 0);
    assert_ptr_not_equal(borrowed.host, MAP_FAILED);
    assert_int_equal(close(loan->fd), 0);
    return borrowed;
}

void borrowed_unmap(const struct borrowed *borrowed)
{
    if (borrowed->host)
        assert_int_equal(munmap(borrowed->host, borrowed->loan.size), 0);
    else
        unmap_device(borrowed);
}

uint8_t *borrowed_read(const struct borrowed *borrowed)
{
    uint8_t *bytes = required(malloc(borrowed->loan.size));

    if (borrowed->host)
        memcpy(bytes, borrowed->host, borrowed->loan.size);
    else
        read_device(borrowed, bytes);
    return bytes;
}
