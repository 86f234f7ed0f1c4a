/* Linked into cubatchd-faulty alone, where the linker sends it every allocation of the daemon's. */
#include "tests/support/faults.h"

#include "kernels/backend/backend.h"
#include "tests/support/wrap.h"

#include <cjson/cJSON.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The CUDA runtime allocates before main and frees after it, and is not what is being tested. */
static struct faults outside_main;
static struct faults *faults = &outside_main;
static struct backend_calls real;

static bool fails(enum fault_kind kind)
{
    if (atomic_fetch_sub(&faults->countdown, 1) != 1)
        return false;
    atomic_fetch_add(&faults->injected[kind], 1);
    errno = ENOMEM;
    return true;
}

static void *counted(void *block, bool is_new)
{
    atomic_fetch_add(&faults->live, block && is_new);
    return block;
}

WRAPPED(void *, malloc, size_t size)
{
    return fails(FAULT_HOST) ? NULL : counted(__real_malloc(size), true);
}

WRAPPED(void *, calloc, size_t count, size_t size)
{
    return fails(FAULT_HOST) ? NULL : counted(__real_calloc(count, size), true);
}

WRAPPED(void *, aligned_alloc, size_t alignment, size_t size)
{
    return fails(FAULT_HOST) ? NULL : counted(__real_aligned_alloc(alignment, size), true);
}

WRAPPED(void *, realloc, void *block, size_t size)
{
    return fails(FAULT_HOST) ? NULL : counted(__real_realloc(block, size), !block);
}

WRAPPED(void *, reallocarray, void *block, size_t count, size_t size)
{
    return fails(FAULT_HOST) ? NULL : counted(__real_reallocarray(block, count, size), !block);
}

/* It is only counted. A model whose symbol cannot be copied still loads, with that one unnamed. */
WRAPPED(char *, strdup, const char *text)
{
    return counted(__real_strdup(text), true);
}

WRAPPED(void, free, void *block)
{
    atomic_fetch_sub(&faults->live, block != NULL);
    __real_free(block);
}

WRAPPED(void *, mmap64, void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return fails(FAULT_HOST) ? MAP_FAILED
                             : __real_mmap64(address, size, protection, flags, fd, offset);
}

WRAPPED(int, memfd_create, const char *name, unsigned flags)
{
    return fails(FAULT_HOST) ? -1 : __real_memfd_create(name, flags);
}

WRAPPED(int, fallocate64, int fd, int mode, off_t offset, off_t size)
{
    return fails(FAULT_HOST) ? -1 : __real_fallocate64(fd, mode, offset, size);
}

static enum status allocate(struct backend *backend, uint64_t size, uint8_t **device,
                            struct error *error)
{
    return fails(FAULT_DEVICE) ? failure_memory(error)
                               : real.allocate(backend, size, device, error);
}

static enum status map_slab(struct backend *backend, uint64_t size, int *fd, uint8_t **device,
                            struct error *error)
{
    return fails(FAULT_DEVICE) ? failure_memory(error)
                               : real.map_slab(backend, size, fd, device, error);
}

static enum status pin(struct backend *backend, uint8_t *host, uint64_t size, uint8_t **device,
                       struct error *error)
{
    return fails(FAULT_PIN) ? failure_memory(error) : real.pin(backend, host, size, device, error);
}

WRAPPED(enum status, backend_open_cpu, struct backend **backend, struct error *error)
{
    static struct backend_calls calls;
    enum status status = __real_backend_open_cpu(backend, error);

    if (!status) {
        calls = real = *(*backend)->calls;
        calls.allocate = allocate;
        calls.map_slab = map_slab;
        calls.pin = pin;
        (*backend)->calls = &calls;
    }
    return status;
}

WRAPPED(int, main, int argc, char **argv)
{
    const char *path = getenv("CUBATCH_FAULTS");
    const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    faults = __real_mmap64(NULL, sizeof *faults, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (faults == MAP_FAILED || close(fd) < 0)
        abort();
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, __wrap_free});

    const int exit_code = __real_main(argc, argv);
    faults = &outside_main;
    return exit_code;
}
