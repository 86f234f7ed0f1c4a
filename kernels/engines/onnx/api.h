/* The part of ONNX Runtime's C interface that the engine uses. Its wheels have no header, and
 * the table of calls only grows, so these declarations serve every build. The test `onnx_api`
 * compares them with the real header. */
#ifndef KERNELS_ENGINES_ONNX_API_H
#define KERNELS_ENGINES_ONNX_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* This is the first version that tells an unknown rank from a scalar, and where each node runs. */
#define ORT_VERSION_WANTED 24U

typedef struct OrtAllocator OrtAllocator;
typedef struct OrtCUDAProviderOptionsV2 OrtCUDAProviderOptionsV2;
typedef struct OrtEnv OrtEnv;
typedef struct OrtEpAssignedNode OrtEpAssignedNode;
typedef struct OrtEpAssignedSubgraph OrtEpAssignedSubgraph;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtStatus OrtStatus;
typedef struct OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo;
typedef struct OrtThreadingOptions OrtThreadingOptions;
typedef struct OrtTypeInfo OrtTypeInfo;
typedef struct OrtValue OrtValue;

typedef void ort_logger(void *, unsigned, const char *, const char *, const char *, const char *);

/* Each row has a call's index in OrtApi, its result, its name and its parameters. */
#define ORT_CALLS(X)                                                                               \
    X(2, const char *, GetErrorMessage, const OrtStatus *)                                         \
    X(6, OrtStatus *, DisableTelemetryEvents, const OrtEnv *)                                      \
    X(8, OrtStatus *, CreateSessionFromArray, const OrtEnv *, const void *, size_t,                \
      const OrtSessionOptions *, OrtSession **)                                                    \
    X(10, OrtStatus *, CreateSessionOptions, OrtSessionOptions **)                                 \
    X(17, OrtStatus *, DisableMemPattern, OrtSessionOptions *)                                     \
    X(19, OrtStatus *, DisableCpuMemArena, OrtSessionOptions *)                                    \
    X(30, OrtStatus *, SessionGetInputCount, const OrtSession *, size_t *)                         \
    X(31, OrtStatus *, SessionGetOutputCount, const OrtSession *, size_t *)                        \
    X(33, OrtStatus *, SessionGetInputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **)        \
    X(34, OrtStatus *, SessionGetOutputTypeInfo, const OrtSession *, size_t, OrtTypeInfo **)       \
    X(36, OrtStatus *, SessionGetInputName, const OrtSession *, size_t, OrtAllocator *, char **)   \
    X(37, OrtStatus *, SessionGetOutputName, const OrtSession *, size_t, OrtAllocator *, char **)  \
    X(39, OrtStatus *, CreateRunOptions, OrtRunOptions **)                                         \
    X(46, OrtStatus *, RunOptionsSetTerminate, OrtRunOptions *)                                    \
    X(47, OrtStatus *, RunOptionsUnsetTerminate, OrtRunOptions *)                                  \
    X(49, OrtStatus *, CreateTensorWithDataAsOrtValue, const OrtMemoryInfo *, void *, size_t,      \
      const int64_t *, size_t, unsigned, OrtValue **)                                              \
    X(51, OrtStatus *, GetTensorMutableData, OrtValue *, void **)                                  \
    X(55, OrtStatus *, CastTypeInfoToTensorInfo, const OrtTypeInfo *,                              \
      const OrtTensorTypeAndShapeInfo **)                                                          \
    X(56, OrtStatus *, GetOnnxTypeFromTypeInfo, const OrtTypeInfo *, unsigned *)                   \
    X(60, OrtStatus *, GetTensorElementType, const OrtTensorTypeAndShapeInfo *, unsigned *)        \
    X(61, OrtStatus *, GetDimensionsCount, const OrtTensorTypeAndShapeInfo *, size_t *)            \
    X(62, OrtStatus *, GetDimensions, const OrtTensorTypeAndShapeInfo *, int64_t *, size_t)        \
    X(63, OrtStatus *, GetSymbolicDimensions, const OrtTensorTypeAndShapeInfo *, const char **,    \
      size_t)                                                                                      \
    X(65, OrtStatus *, GetTensorTypeAndShape, const OrtValue *, OrtTensorTypeAndShapeInfo **)      \
    X(68, OrtStatus *, CreateMemoryInfo, const char *, int, int, int, OrtMemoryInfo **)            \
    X(78, OrtStatus *, GetAllocatorWithDefaultOptions, OrtAllocator **)                            \
    X(92, void, ReleaseEnv, OrtEnv *)                                                              \
    X(93, void, ReleaseStatus, OrtStatus *)                                                        \
    X(94, void, ReleaseMemoryInfo, OrtMemoryInfo *)                                                \
    X(95, void, ReleaseSession, OrtSession *)                                                      \
    X(96, void, ReleaseValue, OrtValue *)                                                          \
    X(97, void, ReleaseRunOptions, OrtRunOptions *)                                                \
    X(98, void, ReleaseTypeInfo, OrtTypeInfo *)                                                    \
    X(99, void, ReleaseTensorTypeAndShapeInfo, OrtTensorTypeAndShapeInfo *)                        \
    X(100, void, ReleaseSessionOptions, OrtSessionOptions *)                                       \
    X(120, OrtStatus *, DisablePerSessionThreads, OrtSessionOptions *)                             \
    X(121, OrtStatus *, CreateThreadingOptions, OrtThreadingOptions **)                            \
    X(122, void, ReleaseThreadingOptions, OrtThreadingOptions *)                                   \
    X(130, OrtStatus *, AddSessionConfigEntry, OrtSessionOptions *, const char *, const char *)    \
    X(133, OrtStatus *, RunWithBinding, OrtSession *, const OrtRunOptions *, const OrtIoBinding *) \
    X(134, OrtStatus *, CreateIoBinding, OrtSession *, OrtIoBinding **)                            \
    X(135, void, ReleaseIoBinding, OrtIoBinding *)                                                 \
    X(136, OrtStatus *, BindInput, OrtIoBinding *, const char *, const OrtValue *)                 \
    X(138, OrtStatus *, BindOutputToDevice, OrtIoBinding *, const char *, const OrtMemoryInfo *)   \
    X(140, OrtStatus *, GetBoundOutputValues, const OrtIoBinding *, OrtAllocator *, OrtValue ***,  \
      size_t *)                                                                                    \
    X(147, OrtStatus *, SetGlobalIntraOpNumThreads, OrtThreadingOptions *, int)                    \
    X(148, OrtStatus *, SetGlobalInterOpNumThreads, OrtThreadingOptions *, int)                    \
    X(149, OrtStatus *, SetGlobalSpinControl, OrtThreadingOptions *, int)                          \
    X(151, OrtStatus *, CreateEnvWithCustomLoggerAndGlobalThreadPools, ort_logger *, void *,       \
      unsigned, const char *, const OrtThreadingOptions *, OrtEnv **)                              \
    X(165, OrtStatus *, AddRunConfigEntry, OrtRunOptions *, const char *, const char *)            \
    X(176, OrtStatus *, RegisterAllocator, OrtEnv *, OrtAllocator *)                               \
    X(177, OrtStatus *, UnregisterAllocator, OrtEnv *, const OrtMemoryInfo *)                      \
    X(204, OrtStatus *, SessionOptionsAppendExecutionProvider_CUDA_V2, OrtSessionOptions *,        \
      const OrtCUDAProviderOptionsV2 *)                                                            \
    X(205, OrtStatus *, CreateCUDAProviderOptions, OrtCUDAProviderOptionsV2 **)                    \
    X(206, OrtStatus *, UpdateCUDAProviderOptions, OrtCUDAProviderOptionsV2 *,                     \
      const char *const *, const char *const *, size_t)                                            \
    X(208, void, ReleaseCUDAProviderOptions, OrtCUDAProviderOptionsV2 *)                           \
    X(225, void, MemoryInfoGetDeviceType, const OrtMemoryInfo *, unsigned *)                       \
    X(263, OrtStatus *, UpdateCUDAProviderOptionsWithValue, OrtCUDAProviderOptionsV2 *,            \
      const char *, void *)                                                                        \
    X(279, OrtStatus *, AddExternalInitializersFromFilesInMemory, OrtSessionOptions *,             \
      const char *const *, char *const *, const size_t *, size_t)                                  \
    X(380, OrtStatus *, SessionGetMemoryInfoForInputs, const OrtSession *, const OrtMemoryInfo **, \
      size_t)                                                                                      \
    X(381, OrtStatus *, SessionGetMemoryInfoForOutputs, const OrtSession *,                        \
      const OrtMemoryInfo **, size_t)                                                              \
    X(390, bool, TensorTypeAndShape_HasShape, const OrtTensorTypeAndShapeInfo *)                   \
    X(407, OrtStatus *, Session_GetEpGraphAssignmentInfo, const OrtSession *,                      \
      const OrtEpAssignedSubgraph *const **, size_t *)                                             \
    X(408, OrtStatus *, EpAssignedSubgraph_GetEpName, const OrtEpAssignedSubgraph *,               \
      const char **)                                                                               \
    X(409, OrtStatus *, EpAssignedSubgraph_GetNodes, const OrtEpAssignedSubgraph *,                \
      const OrtEpAssignedNode *const **, size_t *)                                                 \
    X(410, OrtStatus *, EpAssignedNode_GetName, const OrtEpAssignedNode *, const char **)          \
    X(412, OrtStatus *, EpAssignedNode_GetOperatorType, const OrtEpAssignedNode *, const char **)

struct ort_api {
#define X(index, result, name, ...) result (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-*)
    ORT_CALLS(X)
#undef X
};

struct ort_api_base {
    void *const *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
};

/* This is OrtAllocator as far as version 17 has it. */
#define ORT_ALLOCATOR_VERSION 17U
struct ort_allocator {
    uint32_t version;
    void *(*Alloc)(struct ort_allocator *self, size_t size);
    void (*Free)(struct ort_allocator *self, void *memory);
    const OrtMemoryInfo *(*Info)(const struct ort_allocator *self);
};

/* Each row has our name for a constant, its value, and its name in the header. */
#define ORT_CONSTANTS(X)                                                                           \
    X(ORT_LOG_FATAL, 4, ORT_LOGGING_LEVEL_FATAL)                                                   \
    X(ORT_PLAIN_ALLOCATOR, 0, OrtDeviceAllocator)                                                  \
    X(ORT_DEFAULT_MEMORY, 0, OrtMemTypeDefault)                                                    \
    X(ORT_ON_GPU, 1, OrtMemoryInfoDeviceType_GPU)                                                  \
    X(ORT_TENSOR, 1, ONNX_TYPE_TENSOR)                                                             \
    X(ORT_F32, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)                                             \
    X(ORT_U8, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8)                                              \
    X(ORT_I8, 3, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8)                                               \
    X(ORT_U16, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16)                                            \
    X(ORT_I16, 5, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16)                                             \
    X(ORT_I32, 6, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32)                                             \
    X(ORT_I64, 7, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64)                                             \
    X(ORT_BOOL, 9, ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL)                                             \
    X(ORT_F16, 10, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16)                                          \
    X(ORT_F64, 11, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE)                                           \
    X(ORT_U32, 12, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32)                                           \
    X(ORT_U64, 13, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64)                                           \
    X(ORT_BF16, 16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16)

enum {
#define X(name, value, original) name = (value),
    ORT_CONSTANTS(X)
#undef X
};

#endif
