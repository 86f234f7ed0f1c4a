# Only the headers are needed here. The libraries are loaded at run time.
option(CUBATCH_IMAGE_LIBRARIES "Decode image files with the libraries whose headers are found" ON)

target_sources(kernels PRIVATE engines/image/image.c engines/image/libraries.c
               engines/image/encoder.c engines/image/upright.c)

# A header that lacks `text` is too old.
function(add_image_codec name header text package)
  string(TOUPPER ${name} symbol)
  find_path(${symbol}_CODEC_INCLUDE_DIR ${header})
  set(folder ${${symbol}_CODEC_INCLUDE_DIR})
  if(EXISTS ${folder}/${header})
    file(STRINGS ${folder}/${header} found REGEX ${text} LIMIT_COUNT 1)
  endif()
  if(NOT found MATCHES ${text})
    message(STATUS "cubatch: decode will not read ${name} files: install ${package}")
    return()
  endif()
  file(GLOB sources CONFIGURE_DEPENDS engines/image/${name}*.c)
  target_sources(kernels PRIVATE ${sources})
  target_include_directories(kernels SYSTEM PRIVATE ${folder})
  set_property(SOURCE engines/image/libraries.c APPEND PROPERTY COMPILE_DEFINITIONS
               CUBATCH_HAVE_${symbol})
endfunction()

if(CUBATCH_IMAGE_LIBRARIES)
  add_image_codec(jpeg jpeglib.h jpeg_CreateDecompress libjpeg-dev)
  add_image_codec(png png.h png_set_keep_unknown_chunks libpng-dev)
  add_image_codec(webp webp/demux.h WebPDemuxGetFrame libwebp-dev)
  add_image_codec(bmp stb/stb_image.h stbi_load_from_memory libstb-dev)
  add_image_codec(tiff tiffio.h TIFFClientOpenExt "libtiff-dev 4.5 or later")
  add_image_codec(gif gif_lib.h DGifExtensionToGCB libgif-dev)
endif()
