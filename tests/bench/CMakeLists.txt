add_executable(cubatch-bench crowd.c loads.c main.c opencv.c stalls.c watcher.c)
target_link_libraries(cubatch-bench PRIVATE support cubatch_static)
set_source_files_properties(opencv.c PROPERTIES COMPILE_DEFINITIONS
  "PYTHON=\"${CUBATCH_PYTHON}\";SCRIPT=\"${CMAKE_CURRENT_SOURCE_DIR}/motion_opencv.py\"")
if(CUBATCH_HAVE_CUDA)
  target_sources(cubatch-bench PRIVATE direct.cu link.cu)
endif()
