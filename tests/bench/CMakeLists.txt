add_executable(cubatch-bench crowd.c loads.c main.c stalls.c watcher.c)
target_link_libraries(cubatch-bench PRIVATE support cubatch_static)
target_compile_definitions(cubatch-bench PRIVATE PYTHON="${CUBATCH_PYTHON}"
                           SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(cubatch-bench cubatch_shared)
if(CUBATCH_HAVE_CUDA)
  target_sources(cubatch-bench PRIVATE direct.cu link.cu)
endif()
