add_executable(detect_speech detect_speech.cpp)
target_link_libraries(detect_speech PRIVATE legato::legato legato_warnings)
add_executable(run_compiled run_compiled.cpp)
target_link_libraries(run_compiled PRIVATE legato::run legato_warnings)
set_target_properties(detect_speech run_compiled PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_library(legato_example MODULE example_device.cpp)
target_link_libraries(legato_example PRIVATE legato::device legato_warnings)
set_target_properties(legato_example PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/plugins")
