# ONNX Runtime is loaded at run time, and the build needs nothing of it.
foreach(file arena engine inspect library pass runtime session shapes stream_cpu)
  target_sources(kernels PRIVATE engines/onnx/${file}.c)
endforeach()
if(CUBATCH_HAVE_CUDA)
  target_sources(kernels PRIVATE engines/onnx/stream_cuda.cu)
endif()

# A C++ exception passes through the allocator that this file gives to ONNX Runtime.
set_source_files_properties(engines/onnx/session.c PROPERTIES COMPILE_OPTIONS -fexceptions)

# A sanitizer can pass exceptions on only if the C++ library is there when the program starts.
if(CUBATCH_SANITIZE)
  target_link_libraries(kernels PUBLIC -Wl,--push-state,--no-as-needed,-l:libstdc++.so.6,--pop-state)
endif()
