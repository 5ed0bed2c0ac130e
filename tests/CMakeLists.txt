legato_add_kernels(math_probes math_probe.cpp)
add_executable(legato_tests api_test.cpp dim_test.cpp math_test.cpp plan_test.cpp ${math_probes})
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
