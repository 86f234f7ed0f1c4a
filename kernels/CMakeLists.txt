# The step table is the one list of steps: each row brings steps/NAME.c and steps/NAME.cu.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS step_table.h)
file(READ step_table.h table)
string(REGEX MATCHALL "  X\\([a-z_0-9]+\\)" rows "${table}")
list(TRANSFORM rows REPLACE "  X\\((.*)\\)" "steps/\\1.c" OUTPUT_VARIABLE cpu_steps)
list(TRANSFORM cpu_steps APPEND u OUTPUT_VARIABLE cuda_steps)

add_library(kernels STATIC backend.c backend_cpu.c gpu_probe.c pipeline.c step.c
            steps/array.c ${cpu_steps})
target_link_libraries(kernels PUBLIC proto m)
set_source_files_properties(steps/array.c ${cpu_steps} PROPERTIES COMPILE_OPTIONS -O3)

if(CUBATCH_HAVE_CUDA)
  target_sources(kernels PRIVATE backend_cuda.cu slab_cuda.cu steps/array.cu ${cuda_steps})
  target_compile_definitions(kernels PRIVATE CUBATCH_HAVE_CUDA)
endif()
