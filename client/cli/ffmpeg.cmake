# Only FFmpeg's headers are needed here. Its libraries are loaded at run time.

find_path(CLI_FFMPEG_INCLUDE_DIR libavformat/avformat.h PATH_SUFFIXES ffmpeg)
set(has_ffmpeg ${CUBATCH_VIDEO_LIBRARIES})
foreach(header libavformat/avformat.h libavcodec/packet.h libavutil/pixdesc.h libswscale/swscale.h)
  if(NOT EXISTS ${CLI_FFMPEG_INCLUDE_DIR}/${header})
    set(has_ffmpeg OFF)
  endif()
endforeach()

if(has_ffmpeg)
  target_sources(cli PRIVATE cli/formats/container.c cli/formats/decoder.c cli/formats/demuxer.c
                 cli/formats/ffmpeg.c cli/formats/picture.c)
  target_include_directories(cli SYSTEM PRIVATE ${CLI_FFMPEG_INCLUDE_DIR})
  target_link_libraries(cli PRIVATE ${CMAKE_DL_LIBS})

  # Debian names each library's package after its major version.
  set(packages "")
  foreach(library libavformat libavcodec libavutil libswscale)
    string(TOUPPER ${library}_VERSION_MAJOR macro)
    file(GLOB headers ${CLI_FFMPEG_INCLUDE_DIR}/${library}/version*.h)
    foreach(header ${headers})
      file(STRINGS ${header} line REGEX "^#define +${macro} +[0-9]+")
      if(line MATCHES " ([0-9]+)")
        list(APPEND packages ${library}${CMAKE_MATCH_1})
      endif()
    endforeach()
  endforeach()
  list(JOIN packages ", " packages)
  set(CUBATCH_FFMPEG_PACKAGES ${packages} PARENT_SCOPE)
else()
  target_sources(cli PRIVATE cli/formats/no_ffmpeg.c)
  message(STATUS "cubatch: the command will not read coded video: install libavformat-dev, "
                 "libavcodec-dev and libswscale-dev")
endif()
set(CUBATCH_CLI_HAS_FFMPEG ${has_ffmpeg} PARENT_SCOPE)
