# An object library, so that libcubatch can take the objects in and hide their symbols.
add_library(proto OBJECT util/base64.c util/error.c util/json.c util/shm.c util/utf8.c
            endpoint.c extension.c format.c named_arrays.c image_header.c image/chunks.c image/jpeg.c
            image/other_kinds.c image/palettes.c image/tiff.c model_bundle.c model_bundle_create.c model/onnx.c
            record.c ring.c wire.c)
target_include_directories(proto PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(proto PUBLIC dep::cjson Threads::Threads)
target_compile_options(proto PRIVATE -fno-lto)
