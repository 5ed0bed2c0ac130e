add_executable(legato_command
  main.cpp bench.cpp check.cpp inspect.cpp run.cpp stream.cpp
  audio.cpp feeds.cpp made_up.cpp npy.cpp npz.cpp options.cpp recording.cpp segments.cpp summary.cpp timing.cpp waveform.cpp)
set_target_properties(legato_command PROPERTIES OUTPUT_NAME legato RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
target_link_libraries(legato_command PRIVATE
  legato legato_warnings deps::cli11 deps::fmt deps::minizip deps::samplerate deps::sndfile)

# Parsing arguments takes no time, and optimising CLI11 takes a long one.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(SKBUILD)
  install(TARGETS legato_command DESTINATION "${SKBUILD_SCRIPTS_DIR}")
else()
  install(TARGETS legato_command DESTINATION bin)
endif()
