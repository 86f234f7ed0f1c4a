# The tests of image files and their decoders.
build_test(image_header unit)
register(image_header unit test_image_header)
build_test(image_engine unit)
target_link_options(test_image_engine PRIVATE LINKER:--wrap=dlopen)
register(image_engine "unit;threads" test_image_engine)
build_test(image_calls system fixture)
register_on_both(image_calls "system;threads" test_image_calls)
foreach(name cli_photos image_json images)
  register_on_both(${name} system ${CUBATCH_PYTHON} test_${name}.py)
endforeach()

find_dependency_target(jpeg jpeglib.h libjpeg-dev FALSE)
if(TARGET dep::jpeg)
  add_library(jpeg_files STATIC support/jpeg_files.c)
  target_link_libraries(jpeg_files PUBLIC support dep::cmocka dep::jpeg)
  build_test(jpeg_markers unit jpeg_files)
  register(jpeg_markers unit test_jpeg_markers)

  build_test(nvjpeg unit jpeg_files)
  target_sources(test_nvjpeg PRIVATE support/jpeg_batch.c)
  register(nvjpeg.cuda gpu test_nvjpeg cuda)
  set_tests_properties(nvjpeg.cuda PROPERTIES RESOURCE_LOCK gpu)

  # The engine's own C files, with a fake in place of nvJPEG and CUDA.
  set(engine ../kernels/engines/nvjpeg)
  add_executable(test_nvjpeg_fake unit/test_nvjpeg.c support/fake_nvjpeg.c support/jpeg_batch.c
                 ${engine}/decoder.c ${engine}/engine.c ${engine}/group.c ${engine}/pool.c)
  target_link_libraries(test_nvjpeg_fake PRIVATE jpeg_files)
  set_target_properties(test_nvjpeg_fake PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  register(nvjpeg.cpu "unit;threads" test_nvjpeg_fake cpu)
else()
  message(STATUS "cubatch: no libjpeg-dev, so the nvJPEG engine is not tested")
endif()
if(CUBATCH_HAVE_CUDA)
  target_sources(cubatch-bench PRIVATE bench/nvjpeg.cu)
  register(nvjpeg_header unit ${CUBATCH_TOOLS_PYTHON} test_nvjpeg_header.py ${CMAKE_C_COMPILER}
           ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endif()
