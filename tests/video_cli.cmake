# The tests of coded video, cameras and snapshots through the command.
if(CUBATCH_CLI_HAS_FFMPEG)
  foreach(name cli_guards cli_live cli_snapshots cli_video)
    register_on_both(${name} system ${CUBATCH_PYTHON} test_${name}.py)
  endforeach()
else()
  message(STATUS "cubatch: no libavformat-dev, so the command's video is not tested")
endif()
