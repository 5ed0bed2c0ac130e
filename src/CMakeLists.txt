# Highway's names. The first is the copy that editors and linters see.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(LEGATO_ISAS AVX2 AVX3 SSE2 CACHE INTERNAL "")
  set_source_files_properties(graph/hash_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2 SKIP_PRECOMPILE_HEADERS ON)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(LEGATO_ISAS NEON_WITHOUT_AES CACHE INTERNAL "")
else()
  message(FATAL_ERROR "Legato's kernels are built for x86-64 and AArch64 only, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# Compiles sources once for each instruction set, and lists the objects in `target`. Highway marks the functions inside its own
# namespace; with -m flags instead, the linker could pick an AVX-512 copy of a shared inline function.
function(legato_add_kernels target)
  list(GET LEGATO_ISAS 0 linted)
  foreach(isa IN LISTS LEGATO_ISAS)
    add_library(${target}_${isa} OBJECT ${ARGN})
    target_include_directories(${target}_${isa} PRIVATE "${PROJECT_SOURCE_DIR}/src")
    target_compile_definitions(${target}_${isa} PRIVATE HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${isa})
    target_compile_options(${target}_${isa} PRIVATE -fno-math-errno $<$<CONFIG:Quick>:-O2>)
    target_link_libraries(${target}_${isa} PRIVATE deps::highway legato_warnings)
    list(APPEND objects $<TARGET_OBJECTS:${target}_${isa}>)
    if(NOT isa STREQUAL linted)
      set_target_properties(${target}_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
  endforeach()
  set(${target} ${objects} PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)

# The parts of the library, each compiled once.
function(legato_add_part name)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/include" .)
  target_compile_definitions(${name} PRIVATE LEGATO_VERSION="${PROJECT_VERSION}")
  # Outside the kernels, every machine rounds alike: a fused multiply-add could move an index such as Resize's.
  target_compile_options(${name} PRIVATE -ffp-contract=off -ffunction-sections -fdata-sections -fno-semantic-interposition)
  target_link_libraries(${name} PRIVATE deps::fmt deps::highway deps::json deps::protozero deps::pugixml deps::xxhash legato_warnings)
  if(LEGATO_SANITIZE STREQUAL address)
    target_compile_options(${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  if(name STREQUAL legato_running OR name STREQUAL legato_running_small)
    target_precompile_headers(${name} PRIVATE <fmt/format.h> <fmt/ranges.h> <algorithm> <filesystem> <functional> <map>
                              <numeric> <optional> <span> <unordered_map> <variant>)
  else()
    target_precompile_headers(${name} REUSE_FROM legato_running)
  endif()
endfunction()

# A compiled file's packed weights and plans hold only for the very sources that made them.
file(GLOB_RECURSE deciding CONFIGURE_DEPENDS devices/cpu/*pp plan/*pp)
string(REPLACE ";" "\n" listing "${deciding}")
file(CONFIGURE OUTPUT deciding.txt CONTENT "${listing}")
add_custom_command(OUTPUT kernels_name.cpp DEPENDS ${deciding} "${CMAKE_CURRENT_BINARY_DIR}/deciding.txt"
                   COMMAND "${CMAKE_COMMAND}" -DLISTING=deciding.txt -DOUTPUT=kernels_name.cpp
                           -P "${PROJECT_SOURCE_DIR}/cmake/KernelsName.cmake")

file(GLOB_RECURSE running CONFIGURE_DEPENDS graph/*.cpp file/*.cpp plan/*.cpp runtime/*.cpp devices/*.cpp c/running.cpp)
file(GLOB_RECURSE compiling CONFIGURE_DEPENDS import/*.cpp rewrite/*.cpp fixed/*.cpp compile/*.cpp embedded/*.cpp c/compiling.cpp)
file(GLOB kernels CONFIGURE_DEPENDS devices/cpu/kernels/*.cpp)
file(GLOB_RECURSE plugin CONFIGURE_DEPENDS devices/cuda/*.cpp)
list(REMOVE_ITEM running ${kernels} ${plugin})
file(GLOB every_call runtime/api.cpp runtime/scratch*.cpp runtime/stream_state.cpp runtime/threads.cpp graph/elements.cpp
     graph/hash*.cpp devices/cpu/steps.cpp devices/cpu/team_run.cpp)
file(GLOB packing devices/cpu/weights_*.cpp devices/cpu/winograd.cpp)
# GCC 12 for Arm crashes on a header that was precompiled at another level.
set_source_files_properties(${packing} PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(devices/cpu/kernels/fixed.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
list(REMOVE_ITEM running ${every_call} ${packing})
legato_add_part(legato_running ${running})
legato_add_part(legato_hot ${every_call} ${packing})
legato_add_part(legato_compiling ${compiling})
legato_batch(legato_running)
legato_batch(legato_compiling)
file(GLOB with_clashing_names c/*.cpp import/openvino/legacy_*.cpp)
set_source_files_properties(${with_clashing_names} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# An exported image takes these files with it.
foreach(file legato_arithmetic.h legato_runtime.h legato_runtime.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS embedded/${file})
  file(READ embedded/${file} text)
  string(APPEND embedded_files "{\"${file}\", R\"file(${text})file\"},\n")
endforeach()
file(CONFIGURE OUTPUT embedded_files.inc CONTENT "@embedded_files@" @ONLY)
set_source_files_properties(embedded/sources.cpp PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
add_library(legato_embedded_runtime OBJECT embedded/legato_runtime.c)  # For the compiler's and the linter's warnings.
target_link_libraries(legato_embedded_runtime PRIVATE legato_warnings)
# The run-only library has the rest optimised for size.
legato_add_part(legato_running_small ${running} run_only.cpp)
legato_batch(legato_running_small)
target_compile_options(legato_running_small PRIVATE -Os -flto)
set_target_properties(legato_running_small PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF)
legato_add_kernels(legato_kernels ${kernels})
add_library(legato_kernels_name OBJECT kernels_name.cpp)

function(legato_add_library name kind)
  add_library(${name} ${kind} ${ARGN} $<TARGET_OBJECTS:legato_hot> ${legato_kernels}
              $<TARGET_OBJECTS:legato_kernels_name>)
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_link_libraries(${name} PRIVATE deps::fmt Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

legato_add_library(legato STATIC $<TARGET_OBJECTS:legato_running> $<TARGET_OBJECTS:legato_compiling>)
add_library(legato::legato ALIAS legato)
target_link_libraries(legato PRIVATE deps::pugixml)
# A module or plug-in keeps its copy to itself.
target_link_options(legato INTERFACE LINKER:--exclude-libs,liblegato.a)

# The libraries that are installed. They export the public headers alone, so they hold their dependencies themselves.
function(legato_add_shared_library name file exported)
  legato_add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${file} EXPORT_NAME ${exported} SOVERSION 0
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib" EXCLUDE_FROM_ALL "$<NOT:$<BOOL:${LEGATO_LIBRARIES}>>")
  target_link_options(${name} PRIVATE LINKER:--gc-sections,--no-undefined,-Bsymbolic-functions
                      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
endfunction()

legato_add_shared_library(legato_shared legato legato $<TARGET_OBJECTS:legato_running> $<TARGET_OBJECTS:legato_compiling>)
target_link_libraries(legato_shared PRIVATE deps::pugixml)
# For applications that only load compiled files.
legato_add_shared_library(legato_run legato-run run $<TARGET_OBJECTS:legato_running_small>)
add_library(legato::run ALIAS legato_run)
target_link_options(legato_run PRIVATE -Os -flto=auto)
include(CheckSymbolExists)
check_symbol_exists(DT_RELR elf.h LEGATO_LOADER_TAKES_PACKED_RELOCATIONS)
if(LEGATO_LOADER_TAKES_PACKED_RELOCATIONS)
  target_link_options(legato_run PRIVATE LINKER:-z,pack-relative-relocs)
endif()

# What a device's plug-in builds on.
add_library(legato_device INTERFACE)
add_library(legato::device ALIAS legato_device)
target_include_directories(legato_device INTERFACE .)
target_link_libraries(legato_device INTERFACE legato deps::fmt)
