legato_add_kernels(math_probes math_probe.cpp)
add_executable(legato_tests api_test.cpp c_test.cpp dim_test.cpp math_test.cpp plan_test.cpp ${math_probes})
target_include_directories(legato_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(legato_tests PRIVATE legato legato_warnings deps::fmt GTest::gtest_main)

include(GoogleTest)
gtest_discover_tests(legato_tests)

add_executable(real_time_probe real_time_probe.cpp)
target_link_libraries(real_time_probe PRIVATE legato legato_warnings)
target_link_options(real_time_probe PRIVATE LINKER:--wrap=pthread_mutex_lock LINKER:--wrap=__cxa_guard_acquire)

add_library(legato_emulated_cuda MODULE emulated_gpu.cpp)
target_link_libraries(legato_emulated_cuda PRIVATE legato_gpu)
set_target_properties(legato_emulated_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/plugins")

# Every build compiles it, and one with LEGATO_SANITIZE=address links it.
add_library(fuzzed_parsers OBJECT fuzz/parsers.cpp)
target_compile_definitions(fuzzed_parsers PRIVATE LEGATO_STORED="${CMAKE_CURRENT_SOURCE_DIR}/stored")
target_link_libraries(fuzzed_parsers PUBLIC legato::device legato_warnings)
if(LEGATO_SANITIZE STREQUAL address)
  add_executable(fuzz "${PROJECT_SOURCE_DIR}/src/cli/npy.cpp")
  target_link_libraries(fuzz PRIVATE fuzzed_parsers)
  target_compile_options(fuzz PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

add_executable(soak soak.cpp)
target_link_libraries(soak PRIVATE legato legato_warnings)
add_test(NAME soak COMMAND soak "${CMAKE_CURRENT_SOURCE_DIR}/stored/stream_1.legato" 200000)
