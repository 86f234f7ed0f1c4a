cmake_minimum_required(VERSION 3.18)
project(cubatch VERSION 0.1.0 LANGUAGES C)

include(GNUInstallDirs)

set(CUBATCH_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO if nvcc is found")
set(CUBATCH_TESTS AUTO CACHE STRING "Build the tests: ON, OFF, or AUTO if cmocka is found")
set(CUBATCH_SANITIZE "" CACHE STRING "Sanitizers for the C code, as -fsanitize takes them")
option(CUBATCH_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Both backends must round alike, so neither compiler may fuse a multiply with an add.
set(c_flags -ffp-contract=off -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wvla
    -Wstrict-prototypes -Wmissing-prototypes)
if(NOT CMAKE_BUILD_TYPE)
  # Unlike CMake's release types, the default build keeps its assertions.
  list(APPEND c_flags -O2 -g)
endif()
if(CUBATCH_WERROR)
  list(APPEND c_flags -Werror)
endif()
if(CUBATCH_SANITIZE)
  list(APPEND c_flags -fsanitize=${CUBATCH_SANITIZE} -fno-sanitize-recover=all
       -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${CUBATCH_SANITIZE})
  add_compile_definitions(CUBATCH_SANITIZED)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 CUBATCH_RELEASE="${PROJECT_VERSION}")

# Defines the target dep::NAME if its header and library are found.
function(find_dependency_target name header package required)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY ${name})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    add_library(dep::${name} UNKNOWN IMPORTED)
    set_target_properties(dep::${name} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  elseif(required)
    message(FATAL_ERROR "${header} or its library is missing: install ${package}")
  endif()
endfunction()

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_dependency_target(cjson cjson/cJSON.h libcjson-dev TRUE)
find_dependency_target(uv uv.h libuv1-dev TRUE)
include(kernels/cuda.cmake)

add_subdirectory(proto)
add_subdirectory(kernels)
add_subdirectory(daemon)
add_subdirectory(client)

if(CUBATCH_TESTS)
  string(COMPARE NOTEQUAL "${CUBATCH_TESTS}" AUTO tests_required)
  find_dependency_target(cmocka cmocka.h libcmocka-dev ${tests_required})
  if(TARGET dep::cmocka)
    enable_testing()
    add_subdirectory(tests)
  else()
    message(STATUS "cubatch: no cmocka, so the tests are not built")
  endif()
endif()
