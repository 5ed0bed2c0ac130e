file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(legato_command ${sources})
legato_batch(legato_command)
set_target_properties(legato_command PROPERTIES OUTPUT_NAME legato RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
target_link_libraries(legato_command PRIVATE
  legato legato_warnings deps::cli11 deps::fmt deps::json deps::minizip deps::samplerate deps::sndfile deps::stb)

# These take no time to run, and a long one to optimise.
set_source_files_properties(main.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(READ page.html page)
file(CONFIGURE OUTPUT page.html.inc CONTENT "R\"page(@page@)page\"" @ONLY)
target_include_directories(legato_command PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

if(SKBUILD)
  install(TARGETS legato_command DESTINATION "${SKBUILD_SCRIPTS_DIR}")
else()
  install(TARGETS legato_command DESTINATION bin)
endif()
