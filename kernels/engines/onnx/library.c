#include "kernels/engines/onnx/library.h"

#include "proto/util/shm.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SONAME "libonnxruntime.so.1"
#define PROVIDER "libonnxruntime_providers_cuda.so"
#define INSTALL_ANY "pip install onnxruntime-gpu (or onnxruntime, for the CPU)"

/* ONNX Runtime reads these variables. The second would let a model choose its session's options,
 * and so write files. This runs before main, because no other thread may be running. */
__attribute__((constructor)) static void prepare_environment(void)
{
    if (setenv("ORT_DISABLE_TELEMETRY", "1", 1) < 0 || unsetenv("ORT_LOAD_CONFIG_FROM_MODEL") < 0)
        abort();
}

/* Finds the last file that matches `pattern` in `folder`, whose own name is no pattern. */
static bool find_file(const char *folder, const char *pattern, char path[PATH_MAX])
{
    char whole[2 * PATH_MAX + NAME_MAX];
    glob_t found = {0};
    size_t length = 0;

    for (size_t i = 0; folder[i] && i < PATH_MAX; i++) {
        if (strchr("*?[\\", folder[i]))
            whole[length++] = '\\';
        whole[length++] = folder[i];
    }
    (void)snprintf(whole + length, sizeof whole - length, "/%s", pattern);

    const bool exists =
        glob(whole, GLOB_BRACE, NULL, &found) == 0 &&
        snprintf(path, PATH_MAX, "%s", found.gl_pathv[found.gl_pathc - 1]) < PATH_MAX;
    globfree(&found);
    return exists;
}

/* C has no cast from dlsym's result to a function. */
static bool find_function(void *handle, const char *name, void *pointer)
{
    void *address = dlsym(handle, name);

    memcpy(pointer, &address, sizeof address);
    return address;
}

static enum status open_library(const char *path, void **handle, struct error *error)
{
    char file[PATH_MAX];
    struct stat entry;

    if (!*path) {
        *handle = dlopen(SONAME, RTLD_NOW);
        return *handle ? STATUS_OK
                       : failure(error, STATUS_UNSUPPORTED,
                                 "models need ONNX Runtime: " INSTALL_ANY ", and give its folder "
                                 "as the daemon's setting onnxruntime (%s)",
                                 dlerror());
    }
    if (stat(path, &entry) == 0 && S_ISDIR(entry.st_mode)) {
        if (!find_file(path, "{,lib/,capi/}libonnxruntime.so*", file))
            return failure(
                error, STATUS_UNSUPPORTED,
                "the setting onnxruntime names a folder with no libonnxruntime.so: " INSTALL_ANY
                ", and name its folder in place of %s",
                path);
        path = file;
    }
    *handle = dlopen(path, RTLD_NOW);
    return *handle ? STATUS_OK
                   : failure(error, STATUS_UNSUPPORTED,
                             "ONNX Runtime does not load: " INSTALL_ANY ", and check the setting "
                             "onnxruntime (%s)",
                             dlerror());
}

enum status onnx_library_load(struct onnx_library *library, const char *path, struct error *error)
{
    const struct ort_api_base *(*get_base)(void) = NULL;
    void *handle = NULL;

    *library = (struct onnx_library){0};
    if (open_library(path, &handle, error))
        return error_status(error);
    if (dlinfo(handle, RTLD_DI_ORIGIN, library->folder) < 0 ||
        !find_function(handle, "OrtGetApiBase", &get_base) ||
        !find_function(handle, "_ZSt17__throw_bad_allocv", &library->throw_bad_alloc))
        return failure(error, STATUS_UNSUPPORTED,
                       "the setting onnxruntime must name libonnxruntime.so, as built with "
                       "libstdc++, or its folder (%s)",
                       dlerror());
    library->version = get_base()->GetVersionString();

    /* Asking for a version that it lacks would make the library print a complaint. */
    char *rest = NULL;
    const bool is_recent = strtoul(library->version, &rest, 10) > 1 ||
                           (*rest && strtoul(rest + 1, NULL, 10) >= ORT_VERSION_WANTED);
    void *const *table = is_recent ? get_base()->GetApi(ORT_VERSION_WANTED) : NULL;
    if (!table)
        return failure(error, STATUS_UNSUPPORTED,
                       "models need ONNX Runtime 1.%u or later, and this is %s: upgrade it with "
                       "pip install --upgrade",
                       ORT_VERSION_WANTED, library->version);
#define X(index, result, name, ...) memcpy(&library->api.name, &table[index], sizeof *table);
    ORT_CALLS(X)
#undef X
    return STATUS_OK;
}

/* The provider cannot be loaded and asked before the libraries that it needs. But it names them,
 * and the version of cuBLAS is that of CUDA. Returns 0 if there is no provider. */
static unsigned read_cuda_major(const char *folder)
{
    static const char name[] = "libcublas.so.";
    char path[PATH_MAX];
    struct stat entry;
    unsigned major = 0;
    int fd = find_file(folder, PROVIDER, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    const size_t size = fd >= 0 && fstat(fd, &entry) == 0 ? (size_t)entry.st_size : 0;
    char *bytes = size > 2 ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;

    fd_close(&fd);
    if (bytes == MAP_FAILED)
        return 0;

    const char *found = memmem(bytes, size - 2, name, strlen(name));
    if (found)
        major =
            (unsigned)strtoul((char[]){found[strlen(name)], found[strlen(name) + 1], 0}, NULL, 10);
    (void)munmap(bytes, size);
    return major;
}

/* Looks in NVIDIA's wheels beside ONNX Runtime's, then on the system's path, and then in the
 * toolkit. Whatever asks for the same name later gets this library. */
static void *open_cuda_library(const struct onnx_library *library, const char *stem,
                               unsigned version)
{
    char name[64];
    char pattern[128];
    char path[PATH_MAX];

    (void)snprintf(name, sizeof name, "lib%s.so.%u", stem, version);
    (void)snprintf(pattern, sizeof pattern, "../../nvidia/*/lib/%s", name);

    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle && find_file(library->folder, pattern, path))
        handle = dlopen(path, RTLD_LAZY);
    if (!handle)
        handle = dlopen(name, RTLD_LAZY);
    (void)snprintf(pattern, sizeof pattern, "cuda-%u*/lib64/%s", library->cuda_major, name);
    if (!handle && find_file("/usr/local", pattern, path))
        handle = dlopen(path, RTLD_LAZY);
    return handle;
}

static enum status load_cudnn(struct onnx_library *library, struct error *error)
{
    size_t (*get_version)(void) = NULL;
    size_t (*get_cuda_version)(void) = NULL;
    void *cudnn = open_cuda_library(library, "cudnn", 9);

    if (!cudnn || !find_function(cudnn, "cudnnGetVersion", &get_version) ||
        !find_function(cudnn, "cudnnGetCudartVersion", &get_cuda_version))
        return failure(error, STATUS_UNSUPPORTED,
                       "ONNX Runtime %s needs cuDNN 9, which does not load: " ONNX_INSTALL_GPU,
                       library->version);
    if (get_cuda_version() / 1000 != library->cuda_major)
        return failure(
            error, STATUS_UNSUPPORTED,
            "ONNX Runtime %s is built for CUDA %u, but cuDNN for CUDA %zu: " ONNX_INSTALL_GPU,
            library->version, library->cuda_major, get_cuda_version() / 1000);
    library->cudnn_version = get_version();
    return STATUS_OK;
}

enum status onnx_library_add_cuda(struct onnx_library *library, unsigned driver_version,
                                  struct error *error)
{
    const unsigned major = library->cuda_major = read_cuda_major(library->folder);

    if (!major)
        return failure(
            error, STATUS_UNSUPPORTED,
            "ONNX Runtime %s has no CUDA provider: pip uninstall onnxruntime, and " ONNX_INSTALL_GPU
            " (there is no " PROVIDER " in %s)",
            library->version, library->folder);
    if (major > driver_version / 1000)
        return failure(error, STATUS_UNSUPPORTED,
                       "ONNX Runtime %s is built for CUDA %u, but the driver supports %u.%u: "
                       "upgrade the driver, or for CUDA 12, pip install "
                       "'onnxruntime-gpu[cuda,cudnn]<1.27'",
                       library->version, major, driver_version / 1000, driver_version % 1000 / 10);

    void *runtime = open_cuda_library(library, "cudart", major);
    if (!runtime || !find_function(runtime, "cudaGetLastError", &library->take_last_error) ||
        !open_cuda_library(library, "cublasLt", major) ||
        !open_cuda_library(library, "cublas", major) || !open_cuda_library(library, "curand", 10))
        return failure(error, STATUS_UNSUPPORTED,
                       "ONNX Runtime %s needs the runtime, cuBLAS and cuRAND of CUDA %u, and not "
                       "all of them load: " ONNX_INSTALL_GPU,
                       library->version, major);
    /* Only some versions and models need these, and ONNX Runtime then names the one it misses. */
    (void)open_cuda_library(library, "nvrtc", major);
    (void)open_cuda_library(library, "cufft", major - 1);
    return load_cudnn(library, error);
}
