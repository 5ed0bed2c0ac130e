# Third-party code at pinned versions, as `deps::` targets. All of it links statically and installs nothing.
# docs/dependencies.md lists what each is for, and its licence.

include("${CMAKE_CURRENT_LIST_DIR}/Fetch.cmake")

# Defines deps::<name>: headers alone, or a static library if there are sources.
function(legato_dependency name)
  cmake_parse_arguments(arg "" "" "INCLUDE;DEFINE;SOURCES;PRIVATE_DEFINE" ${ARGN})
  if(arg_SOURCES)
    add_library(deps_${name} STATIC EXCLUDE_FROM_ALL ${arg_SOURCES})
    target_include_directories(deps_${name} PRIVATE ${arg_INCLUDE})
    target_compile_definitions(deps_${name} PRIVATE ${arg_DEFINE} ${arg_PRIVATE_DEFINE})
    set_target_properties(deps_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  else()
    add_library(deps_${name} INTERFACE)
  endif()
  target_include_directories(deps_${name} SYSTEM INTERFACE ${arg_INCLUDE})
  target_compile_definitions(deps_${name} INTERFACE ${arg_DEFINE})
  add_library(deps::${name} ALIAS deps_${name})
endfunction()

# Adds a project with its own build, and the listed options off for it alone.
function(legato_subproject name)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # Lets plain variables decide its options.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)  # CMake 4 refuses projects that ask for less.
  set(CMAKE_MESSAGE_LOG_LEVEL ERROR)
  set(CMAKE_C_FLAGS_RELEASE "-O1 -DNDEBUG")  # Builds sooner, and none of it is hot.
  foreach(option BUILD_SHARED_LIBS BUILD_TESTING CMAKE_EXPORT_COMPILE_COMMANDS CMAKE_WARN_DEPRECATED ${ARGN})
    set(${option} OFF)
  endforeach()
  add_subdirectory("${${name}_DIR}" "deps/${name}" EXCLUDE_FROM_ALL)
endfunction()

legato_fetch(highway 1.4.0 CONDA libhwy
  URL https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
  SHA256 e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c)
# The archive has hwy/ at its top, the package under include/.
legato_dependency(highway INCLUDE "${highway_DIR}" "${highway_DIR}/include" DEFINE HWY_HEADER_ONLY)

legato_fetch(protozero 1.7.1 APT_HEADERS libprotozero-dev
  URL https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz
  SHA256 27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)
legato_dependency(protozero INCLUDE "${protozero_DIR}/include")

legato_fetch(fmt 12.2.0 CONDA fmt
  URL https://github.com/fmtlib/fmt/archive/12.2.0.tar.gz
  SHA256 8b852bb5aa6e7d8564f9e81394055395dd1d1936d38dfd3a17792a02bebd7af0)
legato_dependency(fmt INCLUDE "${fmt_DIR}/include" SOURCES "${CMAKE_CURRENT_LIST_DIR}/fmt.cpp")

legato_fetch(xxhash 0.8.3 CONDA xxhash
  URL https://github.com/Cyan4973/xxHash/archive/v0.8.3.tar.gz
  SHA256 aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80)
legato_dependency(xxhash INCLUDE "${xxhash_DIR}" "${xxhash_DIR}/include" DEFINE XXH_INLINE_ALL)

legato_fetch(json 3.12.0 CONDA nlohmann_json
  URL https://github.com/nlohmann/json/releases/download/v3.12.0/json.tar.xz
  SHA256 42f6e95cad6ec532fd372391373363b62a14af6d771056dbfc86160e6dfff7aa)
legato_dependency(json INCLUDE "${json_DIR}/include")

legato_fetch(pugixml 1.13 APT_SOURCE pugixml
  URL https://github.com/zeux/pugixml/archive/v1.13.tar.gz
  SHA256 5c5ad5d7caeb791420408042a7d88c2c6180781bf218feca259fd9d840a888e1)
legato_dependency(pugixml INCLUDE "${pugixml_DIR}/src" SOURCES "${pugixml_DIR}/src/pugixml.cpp" DEFINE PUGIXML_NO_XPATH)

if(LEGATO_COMMAND)
  legato_fetch(cli11 2.7.2 CONDA cli11
    URL https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
    SHA256 46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da)
  legato_dependency(cli11 INCLUDE "${cli11_DIR}/include")

  legato_fetch(zlib 1.2.13 APT_SOURCE zlib
    URL https://github.com/madler/zlib/releases/download/v1.2.13/zlib-1.2.13.tar.gz
    SHA256 b3a24de97a8fdbc835b9833169501030b8977031bcb54b3b3ac13740f846ab30)
  set(minizip_sources adler32.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c zutil.c
                      contrib/minizip/ioapi.c contrib/minizip/unzip.c contrib/minizip/zip.c)
  list(TRANSFORM minizip_sources PREPEND "${zlib_DIR}/")
  legato_dependency(minizip INCLUDE "${zlib_DIR}" "${zlib_DIR}/contrib/minizip" SOURCES ${minizip_sources}
                    PRIVATE_DEFINE NOCRYPT)

  # Debian's version names the commit.
  legato_fetch(stb 0.0~git20220908.8b5f1f3 APT_SOURCE libstb
    URL https://github.com/nothings/stb/archive/8b5f1f37b5b75829fc72d38e7b5d4bcbf8a26d55.tar.gz
    SHA256 c47cf5abe21e1d620afccd159c23fe71dfa86eb270015a7646a4f79e9bfd5503)
  legato_dependency(stb INCLUDE "${stb_DIR}" SOURCES "${CMAKE_CURRENT_LIST_DIR}/stb.c")

  legato_fetch(samplerate 0.2.2 APT_SOURCE libsamplerate
    URL https://github.com/libsndfile/libsamplerate/archive/refs/tags/0.2.2.tar.gz
    SHA256 16e881487f184250deb4fcb60432d7556ab12cb58caea71ef23960aec6c0405a)
  file(GLOB samplerate_sources "${samplerate_DIR}/src/*.c")
  legato_dependency(samplerate INCLUDE "${samplerate_DIR}/include" SOURCES ${samplerate_sources}
                    PRIVATE_DEFINE PACKAGE="libsamplerate" VERSION="0.2.2" HAVE_STDBOOL_H ENABLE_SINC_MEDIUM_CONVERTER)

  include("${CMAKE_CURRENT_LIST_DIR}/AudioFiles.cmake")
endif()

if(LEGATO_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT GTest_FOUND)
    legato_fetch(googletest 1.12.1 APT_SOURCE googletest
      URL https://github.com/google/googletest/archive/refs/tags/release-1.12.1.tar.gz
      SHA256 81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2)
    legato_subproject(googletest INSTALL_GTEST)
  endif()
endif()
