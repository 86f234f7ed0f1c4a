# An object library, so that libcubatch can take the objects in and hide their symbols.
add_library(proto OBJECT base64.c endpoint.c format.c json.c ring.c shm.c status.c steps.c
            utf8.c wire.c)
target_include_directories(proto PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(proto PUBLIC dep::cjson Threads::Threads)
target_compile_options(proto PRIVATE -fno-lto)
