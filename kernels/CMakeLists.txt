# The step table is the one list of steps: each row brings steps/NAME.c and steps/NAME.cu.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../proto/step_table.h)
file(READ ../proto/step_table.h table)
string(REGEX MATCHALL "  X\\([a-z_0-9]+" rows "${table}")
list(TRANSFORM rows REPLACE "  X\\((.*)" "steps/\\1.c" OUTPUT_VARIABLE cpu_steps)
list(REMOVE_ITEM cpu_steps steps/kernel.c)
list(APPEND cpu_steps steps/array.c steps/fused.c steps/window.c)
list(TRANSFORM cpu_steps APPEND u OUTPUT_VARIABLE cuda_steps)
list(APPEND cpu_steps steps/area.c steps/blend.c steps/colour_rows.c)

add_library(kernels STATIC backend.c backend_cpu.c diagnosis.c diagnosis_device.c gpu_probe.c
            pipeline.c spelling.c step.c user_step.c
            compile/compile.c compile/cubin.c compile/headers.c compile/nvrtc.c compile/ptx.c
            compile/toolkit.c ${cpu_steps})
target_link_libraries(kernels PUBLIC proto m ${CMAKE_DL_LIBS})

# The headers that users' kernels include, as lists of bytes for compile/headers.c.
foreach(header ../proto/cubatch_kernel.h compile/standard.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  get_filename_component(name ${header} NAME)
  file(READ ${header} bytes HEX)
  string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
  file(CONFIGURE OUTPUT ${name}.bytes CONTENT "${bytes}\n")
endforeach()
target_include_directories(kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(${cpu_steps} PROPERTIES COMPILE_OPTIONS -O3)

if(CUBATCH_HAVE_CUDA)
  target_sources(kernels PRIVATE backend_cuda.cu express_cuda.cu memory_cuda.cu module_cuda.cu
                 rows_cuda.cu ${cuda_steps})
  target_compile_definitions(kernels PRIVATE CUBATCH_HAVE_CUDA)
  string(REGEX MATCH "^[0-9]+" major ${CMAKE_CUDA_COMPILER_VERSION})
  get_filename_component(root ${CMAKE_CUDA_COMPILER}/../.. ABSOLUTE)
  set_source_files_properties(compile/toolkit.c PROPERTIES COMPILE_DEFINITIONS
                              "CUBATCH_CUDA_MAJOR=${major};CUBATCH_CUDA_ROOT=\"${root}\"")
endif()
