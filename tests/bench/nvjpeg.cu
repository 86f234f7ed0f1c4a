extern "C" {
#include "kernels/engines/nvjpeg/library.h"
#include "proto/util/clock.h"
#include "tests/bench/nvjpeg.h"
}

#include <algorithm>
#include <cstdio>
#include <thread>
#include <vector>

/* Returns false from the calling function if a call of CUDA or of nvJPEG fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const int result = (call);                                                                 \
        if (result) {                                                                              \
            fprintf(stderr, "bare nvJPEG: %s failed with %d\n", #call, result);                    \
            return false;                                                                          \
        }                                                                                          \
    } while (0)

namespace
{

struct Tuning {
    unsigned threads;
    unsigned batch;
};

/* Without the hardware, only a batch of more than 50 has its Huffman codes read on the GPU. */
const std::vector<Tuning> HARDWARE_TUNINGS = {{1, 64}, {2, 64}, {2, 224}};
const std::vector<Tuning> CUDA_TUNINGS = {{2, 256}, {4, 256}};

nvjpegDevAllocatorV2_t device_allocator = {
    [](void *, void **bytes, size_t size, cudaStream_t) -> int { return cudaMalloc(bytes, size); },
    [](void *, void *bytes, size_t, cudaStream_t) -> int { return cudaFree(bytes); }, nullptr};
nvjpegPinnedAllocatorV2_t pinned_allocator = {
    [](void *, void **bytes, size_t size, cudaStream_t) -> int {
        return cudaMallocHost(bytes, size);
    },
    [](void *, void *bytes, size_t, cudaStream_t) -> int { return cudaFreeHost(bytes); }, nullptr};

/* One thread's decoder. It decodes the same batch again and again, with nothing to set up. */
struct Decoder {
    const nvjpeg *library = nullptr;
    nvjpegHandle_t handle = nullptr;
    nvjpegJpegState_t state = nullptr;
    cudaStream_t stream = nullptr;
    std::vector<const uint8_t *> bytes;
    std::vector<size_t> sizes;
    std::vector<nvjpegImage_t> images;
    uint64_t decoded = 0;
    bool has_worked = false;

    bool add(const uint8_t *file, size_t size)
    {
        nvjpegImage_t image = {};
        nvjpegChromaSubsampling_t subsampling = NVJPEG_CSS_UNKNOWN;
        int widths[NVJPEG_MAX_COMPONENT] = {};
        int heights[NVJPEG_MAX_COMPONENT] = {};
        int channels = 0;

        TRY(library->GetImageInfo(handle, file, size, &channels, &subsampling, widths, heights));
        image.pitch[0] = size_t{3} * widths[0];
        TRY(cudaMalloc(&image.channel[0], image.pitch[0] * heights[0]));
        bytes.push_back(file);
        sizes.push_back(size);
        images.push_back(image);
        return true;
    }

    bool open(const jpeg_files &files, nvjpegBackend_t backend, unsigned first, unsigned batch)
    {
        TRY(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        TRY(library->CreateExV2(backend, &device_allocator, &pinned_allocator,
                                NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION, &handle));
        TRY(library->JpegStateCreate(handle, &state));
        for (unsigned i = first; i < first + batch; i++)
            if (!add(files.bytes[i % files.count], files.sizes[i % files.count]))
                return false;
        TRY(library->DecodeBatchedInitialize(handle, state, static_cast<int>(batch), 1,
                                             NVJPEG_OUTPUT_RGBI));
        return decode_until(0);
    }

    bool decode_until(uint64_t end_ns)
    {
        decoded = 0;
        do {
            TRY(library->DecodeBatched(handle, state, bytes.data(), sizes.data(), images.data(),
                                       stream));
            TRY(cudaStreamSynchronize(stream));
            decoded += images.size();
        } while (clock_now_ns() < end_ns);
        return true;
    }

    bool close()
    {
        TRY(state ? library->JpegStateDestroy(state) : 0);
        TRY(handle ? library->Destroy(handle) : 0);
        for (const nvjpegImage_t &image : images)
            TRY(cudaFree(image.channel[0]));
        TRY(stream ? cudaStreamDestroy(stream) : 0);
        return true;
    }
};

double measure(const nvjpeg &library, const jpeg_files &files, nvjpegBackend_t backend,
               Tuning tuning, double seconds)
{
    std::vector<Decoder> decoders(tuning.threads);
    std::vector<std::thread> threads;
    bool works = true;
    uint64_t decoded = 0;

    for (unsigned i = 0; i < tuning.threads && works; i++) {
        decoders[i].library = &library;
        works = decoders[i].open(files, backend, i * tuning.batch, tuning.batch);
    }

    const uint64_t start_ns = clock_now_ns();
    const uint64_t end_ns = start_ns + static_cast<uint64_t>(seconds * NS_PER_S);
    for (Decoder &decoder : decoders)
        if (works)
            threads.emplace_back(
                [&decoder, end_ns] { decoder.has_worked = decoder.decode_until(end_ns); });
    for (std::thread &thread : threads)
        thread.join();

    const uint64_t took_ns = clock_now_ns() - start_ns;
    for (Decoder &decoder : decoders) {
        works = decoder.close() && decoder.has_worked && works;
        decoded += decoder.decoded;
    }
    return works ? static_cast<double>(decoded) * NS_PER_S / static_cast<double>(took_ns) : 0;
}

} // namespace

double nvjpeg_ceiling(const jpeg_files *files, bool uses_hardware, double seconds)
{
    const nvjpegBackend_t backend =
        uses_hardware ? NVJPEG_BACKEND_HARDWARE : NVJPEG_BACKEND_GPU_HYBRID;
    nvjpeg library = {};
    error error;
    Tuning best = {};
    double best_rate = 0;

    if (nvjpeg_load(&library, &error)) {
        fprintf(stderr, "bare nvJPEG: %s\n", error.message);
        return 0;
    }
    for (const Tuning tuning : uses_hardware ? HARDWARE_TUNINGS : CUDA_TUNINGS) {
        const double rate = measure(library, *files, backend, tuning, std::min(seconds, 0.1));

        if (rate > best_rate) {
            best_rate = rate;
            best = tuning;
        }
    }
    return best_rate > 0 ? measure(library, *files, backend, best, seconds) : 0;
}
