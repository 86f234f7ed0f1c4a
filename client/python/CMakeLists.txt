# The wheel's own copy of the C library. Unlike the whole project, it needs only cJSON.
cmake_minimum_required(VERSION 3.18)
project(cubatch_python LANGUAGES C)

# A source distribution brings the C code along.
set(root ${PROJECT_SOURCE_DIR}/c)
if(NOT EXISTS ${root})
  set(root ${PROJECT_SOURCE_DIR}/../..)
endif()

find_package(Threads REQUIRED)
find_path(cjson_INCLUDE_DIR cjson/cJSON.h)
find_library(cjson_LIBRARY cjson)
if(NOT cjson_INCLUDE_DIR OR NOT cjson_LIBRARY)
  message(FATAL_ERROR "cjson/cJSON.h or its library is missing: install libcjson-dev")
endif()

file(GLOB_RECURSE sources ${root}/proto/*.c ${root}/client/lib/*.c
     ${root}/kernels/steps/*_spec.c ${root}/kernels/steps/help.c)
add_library(cubatch MODULE ${sources})
target_compile_definitions(cubatch PRIVATE _GNU_SOURCE _FILE_OFFSET_BITS=64)
target_include_directories(cubatch PRIVATE ${root} ${root}/client/include ${cjson_INCLUDE_DIR})
target_link_libraries(cubatch PRIVATE ${cjson_LIBRARY} Threads::Threads)
target_link_options(cubatch PRIVATE LINKER:--version-script=${root}/client/lib/exports.map
                    LINKER:--no-undefined)
set_target_properties(cubatch PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden
                      INSTALL_RPATH $ORIGIN)
install(TARGETS cubatch LIBRARY DESTINATION cubatch/lib)

# cJSON goes beside it, with the notice that its licence asks for, which heads its header.
get_filename_component(cjson_file ${cjson_LIBRARY} REALPATH)
if(cjson_file MATCHES "\\.so")
  install(FILES ${cjson_file} DESTINATION cubatch/lib RENAME libcjson.so.1)
endif()
file(READ ${cjson_INCLUDE_DIR}/cjson/cJSON.h header)
string(FIND "${header}" "#ifndef" notice_length)
string(SUBSTRING "${header}" 0 ${notice_length} notice)
file(WRITE ${PROJECT_BINARY_DIR}/cJSON-LICENSE "${notice}")
install(FILES ${PROJECT_BINARY_DIR}/cJSON-LICENSE DESTINATION cubatch/lib)
