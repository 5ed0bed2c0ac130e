add_executable(detect_speech detect_speech.cpp)
target_link_libraries(detect_speech PRIVATE legato::legato legato_warnings)
set_target_properties(detect_speech PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
