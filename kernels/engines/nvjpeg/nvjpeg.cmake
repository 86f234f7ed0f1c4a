target_sources(kernels PRIVATE engines/nvjpeg/without_cuda.c)
