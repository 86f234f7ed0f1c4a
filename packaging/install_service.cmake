# Run at install time, which is the first that the prefix is known.
function(under_prefix variable folder)
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
  get_filename_component(path "${folder}" ABSOLUTE BASE_DIR "${prefix}")
  set(${variable} "${path}" PARENT_SCOPE)
endfunction()

under_prefix(bin "${bin}")
under_prefix(units lib/systemd/system)
under_prefix(etc "${etc}")
if(etc STREQUAL /usr/etc)
  set(etc /etc)
endif()

configure_file("${CMAKE_CURRENT_LIST_DIR}/systemd/cubatch@.service.in"
               "$ENV{DESTDIR}${units}/cubatch@.service" @ONLY)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${units}/cubatch@.service")
# An operator's config is never replaced.
if(NOT EXISTS "$ENV{DESTDIR}${etc}/cubatch/cubatch.json")
  file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/cubatch.json" DESTINATION "${etc}/cubatch")
endif()
