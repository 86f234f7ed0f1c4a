/* Users' kernels. They come as machine code, so the driver compiles nothing. */
#include "kernels/backend/cuda/driver.cuh"

namespace
{

status prepare(const Cuda &cuda, CUmodule loaded, const char *symbol, module *made, error *error)
{
    CUfunction function = nullptr;
    int threads = 0;
    int shared = 0;

    /* Getting the function loads its code now, and not at its first launch. */
    if (CALL(cuModuleGetFunction, &function, loaded, symbol) ||
        CALL(cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function) ||
        CALL(cuFuncGetAttribute, &shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))
        return error_status(error);
    /* Without this, a launch may have only 48 KiB. */
    shared = shared < cuda.shared_bytes_max ? cuda.shared_bytes_max - shared : 0;
    *made = {loaded, function, static_cast<uint32_t>(threads), static_cast<uint32_t>(shared)};
    return CALL(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                shared);
}

} // namespace

status cuda_load(backend *base, const void *image, const char *symbol, module *made, error *error)
{
    CUmodule loaded = nullptr;

    if (enter_driver(base, error))
        return error_status(error);

    const CUresult result = driver().cuModuleLoadData(&loaded, image);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU)
        return failure(error, STATUS_BAD_KERNEL,
                       "the cubin is for another GPU: build it with -arch=sm_%u, or load PTX",
                       base->info.architecture);
    if (result != CUDA_SUCCESS) {
        check_driver(result, "the driver refuses the kernel", error);
        if (error->status == STATUS_DEVICE)
            error->status = STATUS_BAD_KERNEL;
        return error_status(error);
    }

    const status status = prepare(cuda_of(base), loaded, symbol, made, error);
    return status && CALL(cuModuleUnload, loaded) ? error_status(error) : status;
}

status cuda_unload(backend *base, const module *loaded, error *error)
{
    if (enter_driver(base, error))
        return error_status(error);
    return CALL(cuModuleUnload, static_cast<CUmodule>(loaded->code));
}

status cuda_call(backend *base, unsigned lane, const call *call, error *error)
{
    const launch_header &shape = call->shape;
    size_t size = call->parameter_bytes;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<void *>(call->parameters),
                     CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};

    return CALL(cuLaunchKernel, static_cast<CUfunction>(call->module->function), shape.grid[0],
                shape.grid[1], shape.grid[2], shape.block[0], shape.block[1], shape.block[2],
                shape.shared_bytes, take_stream(base, lane), nullptr, size ? extra : nullptr);
}
