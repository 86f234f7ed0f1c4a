# This is a project of its own, which build_releases.py configures. From ${RELEASE}/source it builds
# the library, the command, the examples and the tests that SUITES names, all into ${RELEASE}.
cmake_minimum_required(VERSION 3.18)
project(cubatch_compat LANGUAGES C)

set(CUBATCH_CUDA OFF CACHE STRING "")
set(CUBATCH_TESTS ON CACHE STRING "")
# LD_LIBRARY_PATH alone decides which libcubatch a program loads.
set(CMAKE_SKIP_RPATH ON)

# The release's tests depend on its daemons, which are never run here. This leaves them unbuilt.
function(add_dependencies)
endfunction()
add_subdirectory(${RELEASE}/source release EXCLUDE_FROM_ALL)

# Only the daemon needs CUDA. Without this, the test programs would skip on a GPU.
target_compile_definitions(support PRIVATE CUBATCH_HAVE_CUDA)

function(build_into folder)
  set_target_properties(${ARGN} PROPERTIES EXCLUDE_FROM_ALL FALSE
                        RUNTIME_OUTPUT_DIRECTORY ${RELEASE}/${folder}
                        LIBRARY_OUTPUT_DIRECTORY ${RELEASE}/${folder})
endfunction()

build_into(bin cubatch)
build_into(lib cubatch_shared)

file(GLOB examples ${RELEASE}/source/client/examples/*.c)
foreach(path ${examples})
  get_filename_component(example ${path} NAME_WE)
  build_into(examples ${example})
endforeach()

add_library(filter OBJECT cmocka_filter.c)
target_include_directories(filter PRIVATE ../..)
foreach(suite ${SUITES})
  build_into(tests test_${suite})
  target_sources(test_${suite} PRIVATE $<TARGET_OBJECTS:filter>)
  target_link_options(test_${suite} PRIVATE LINKER:--wrap=_cmocka_run_group_tests)
endforeach()
