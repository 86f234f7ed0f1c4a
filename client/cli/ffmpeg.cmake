# Only FFmpeg's headers are needed here. Its libraries are loaded at run time.
option(CUBATCH_FFMPEG "Read video with FFmpeg's libraries, if their headers are found" ON)

find_path(CLI_FFMPEG_INCLUDE_DIR libavformat/avformat.h PATH_SUFFIXES ffmpeg)
set(has_ffmpeg ${CUBATCH_FFMPEG})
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
else()
  target_sources(cli PRIVATE cli/formats/no_ffmpeg.c)
  message(STATUS "cubatch: the command will not read coded video: install libavformat-dev, "
                 "libavcodec-dev and libswscale-dev")
endif()
set(CUBATCH_CLI_HAS_FFMPEG ${has_ffmpeg} PARENT_SCOPE)
