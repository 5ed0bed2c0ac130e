# Highway's names. The first is the copy that editors and linters see.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(LEGATO_ISAS AVX2 AVX3 SSE2 CACHE INTERNAL "")
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(LEGATO_ISAS NEON_WITHOUT_AES CACHE INTERNAL "")
  # Outside the kernels, round as on x86: a fused multiply-add could move an index such as Resize's.
  set(rounding -ffp-contract=off)
else()
  message(FATAL_ERROR "Legato's kernels are built for x86-64 and AArch64 only, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

# Compiles sources once for each instruction set, into `target`. Highway marks the functions inside its own
# namespace; with -m flags instead, the linker could pick an AVX-512 copy of a shared inline function.
function(legato_add_kernels target)
  list(GET LEGATO_ISAS 0 linted)
  foreach(isa IN LISTS LEGATO_ISAS)
    add_library(${target}_${isa} OBJECT ${ARGN})
    target_include_directories(${target}_${isa} PRIVATE "${PROJECT_SOURCE_DIR}/src")
    target_compile_definitions(${target}_${isa} PRIVATE HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_${isa})
    target_compile_options(${target}_${isa} PRIVATE -fno-math-errno $<$<CONFIG:Quick>:-O2>)
    target_link_libraries(${target}_${isa} PRIVATE deps::highway legato_warnings)
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${isa}>)
    if(NOT isa STREQUAL linted)
      set_target_properties(${target}_${isa} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endif()
  endforeach()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS graph/*.cpp import/*.cpp rewrite/*.cpp plan/*.cpp runtime/*.cpp devices/*.cpp)
file(GLOB kernels CONFIGURE_DEPENDS devices/cpu/kernels/*.cpp)
file(GLOB_RECURSE plugin CONFIGURE_DEPENDS devices/cuda/*.cpp)
list(REMOVE_ITEM sources ${kernels} ${plugin})

add_library(legato STATIC ${sources})
add_library(legato::legato ALIAS legato)
legato_add_kernels(legato ${kernels})
target_include_directories(legato PUBLIC "${PROJECT_SOURCE_DIR}/include" PRIVATE .)
target_compile_features(legato PUBLIC cxx_std_20)
target_compile_definitions(legato PRIVATE LEGATO_VERSION="${PROJECT_VERSION}")
target_compile_options(legato PRIVATE ${rounding})
find_package(Threads REQUIRED)
target_link_libraries(legato PRIVATE deps::fmt deps::highway deps::json deps::protozero deps::pugixml deps::xxhash
                      Threads::Threads ${CMAKE_DL_LIBS} legato_warnings)
# What a device's plug-in builds on.
add_library(legato_device INTERFACE)
add_library(legato::device ALIAS legato_device)
target_include_directories(legato_device INTERFACE .)
target_link_libraries(legato_device INTERFACE legato deps::fmt)

target_precompile_headers(legato PRIVATE <fmt/format.h> <fmt/ranges.h> <algorithm> <filesystem> <functional> <map>
                          <numeric> <optional> <span> <unordered_map> <variant>)
