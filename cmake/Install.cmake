# The headers and shared libraries, for find_package(legato) and pkg-config. The installed tree can be moved.
include(CMakePackageConfigHelpers)

set(part COMPONENT development)
if(SKBUILD)
  list(APPEND part EXCLUDE_FROM_ALL)
endif()
install(TARGETS legato_shared legato_run EXPORT legato LIBRARY DESTINATION lib ${part})
install(DIRECTORY include/legato DESTINATION include ${part})
install(EXPORT legato NAMESPACE legato:: FILE legato-config.cmake DESTINATION lib/cmake/legato ${part})
write_basic_package_version_file(legato-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/legato-config-version.cmake" DESTINATION lib/cmake/legato ${part})

foreach(library legato legato-run)
  file(CONFIGURE OUTPUT ${library}.pc @ONLY CONTENT [[
prefix=${pcfiledir}/../..

Name: @library@
Description: A fast inference engine for streaming models
Version: @PROJECT_VERSION@
Cflags: -I${prefix}/include
Libs: -L${prefix}/lib -l@library@
]])
  install(FILES "${PROJECT_BINARY_DIR}/${library}.pc" DESTINATION lib/pkgconfig ${part})
endforeach()
