# deps::sndfile, with the codecs for FLAC, Vorbis and Opus.

# Defines deps::<name> from the files that match, less those that are programs or need a particular processor.
function(legato_codec name)
  cmake_parse_arguments(arg "" "" "MATCHING" ${ARGN})
  file(GLOB sources RELATIVE "${${name}_DIR}" ${arg_MATCHING})
  list(FILTER sources EXCLUDE REGEX "_intrin_|_demo|_compare|/(barkmel|psytune|tone|vorbisfile|metadata_iterators)\\.c")
  list(TRANSFORM sources PREPEND "${${name}_DIR}/")
  legato_dependency(${name} ${arg_UNPARSED_ARGUMENTS} SOURCES ${sources})
  target_compile_options(deps_${name} PRIVATE -O1 -w)
endfunction()

legato_fetch(ogg 1.3.5 APT_SOURCE libogg
  URL https://downloads.xiph.org/releases/ogg/libogg-1.3.5.tar.xz
  SHA256 c4d91be36fc8e54deae7575241e03f4211eb102afb3fc0775fbbc1b740016705)
set(ogg_types "#pragma once\n#include <stdint.h>\n")
foreach(type int16 uint16 int32 uint32 int64 uint64)
  string(APPEND ogg_types "typedef ${type}_t ogg_${type}_t;\n")
endforeach()
file(CONFIGURE OUTPUT deps/ogg/config_types.h CONTENT "${ogg_types}")
legato_codec(ogg INCLUDE "${ogg_DIR}/include" "${CMAKE_CURRENT_BINARY_DIR}/deps" MATCHING "${ogg_DIR}/src/*.c")

legato_fetch(vorbis 1.3.7 APT_SOURCE libvorbis
  URL https://downloads.xiph.org/releases/vorbis/libvorbis-1.3.7.tar.gz
  SHA256 0e982409a9c3fc82ee06e08205b1355e5c6aa4c36bca58146ef399621b0ce5ab)
legato_codec(vorbis INCLUDE "${vorbis_DIR}/include" MATCHING "${vorbis_DIR}/lib/*.c")
target_include_directories(deps_vorbis PRIVATE "${vorbis_DIR}/lib")
target_link_libraries(deps_vorbis PUBLIC deps::ogg)

legato_fetch(flac 1.4.2 APT_SOURCE flac
  URL https://downloads.xiph.org/releases/flac/flac-1.4.2.tar.xz
  SHA256 e322d58a1f48d23d9dd38f432672865f6f79e73a6f9cc5a5f57fcaa83eb5a8e4)
legato_codec(flac INCLUDE "${flac_DIR}/include" DEFINE FLAC__NO_DLL
             PRIVATE_DEFINE NDEBUG FLAC__NO_ASM FLAC__HAS_OGG=1 HAVE_FSEEKO HAVE_LROUND=1 HAVE_STDINT_H HAVE_INTTYPES_H
                            HAVE_BSWAP16 HAVE_BSWAP32 PACKAGE_VERSION="1.4.2"
             MATCHING "${flac_DIR}/src/libFLAC/*.c")
target_include_directories(deps_flac PRIVATE "${flac_DIR}/src/libFLAC/include")
target_link_libraries(deps_flac PUBLIC deps::ogg)

legato_fetch(opus 1.3.1 APT_SOURCE opus
  URL https://downloads.xiph.org/releases/opus/opus-1.3.1.tar.gz
  SHA256 65b58e1e25b2a114157014736a3d9dfeaad8d41be1c8179866f144a2fb44ff9d)
# libsndfile looks for the headers under opus/.
file(COPY "${opus_DIR}/include/" DESTINATION "${CMAKE_CURRENT_BINARY_DIR}/deps/opus")
legato_codec(opus INCLUDE "${CMAKE_CURRENT_BINARY_DIR}/deps" PRIVATE_DEFINE OPUS_BUILD VAR_ARRAYS HAVE_LRINTF HAVE_LRINT
             MATCHING "${opus_DIR}/celt/*.c" "${opus_DIR}/silk/*.c" "${opus_DIR}/silk/float/*.c" "${opus_DIR}/src/*.c")
foreach(folder include celt silk silk/float)
  target_include_directories(deps_opus PRIVATE "${opus_DIR}/${folder}")
endforeach()

legato_fetch(sndfile 1.2.0 APT_SOURCE libsndfile
  URL https://github.com/libsndfile/libsndfile/archive/refs/tags/1.2.0.tar.gz
  SHA256 62dc4e2bcd45f6f0e89cbc3522cc90eb174dca0eef0a0d19ead289833b390cd7)
function(legato_add_sndfile)
  # It takes these, not the machine's own.
  foreach(package Ogg Vorbis FLAC Opus)
    set(CMAKE_DISABLE_FIND_PACKAGE_${package} ON)
    set(${package}_FOUND ON)
  endforeach()
  add_library(Vorbis::vorbisenc ALIAS deps_vorbis)
  add_library(FLAC::FLAC ALIAS deps_flac)
  add_library(Opus::opus ALIAS deps_opus)
  legato_subproject(sndfile BUILD_PROGRAMS BUILD_EXAMPLES ENABLE_CPACK ENABLE_MPEG ENABLE_PACKAGE_CONFIG
                    INSTALL_PKGCONFIG_MODULE)
endfunction()
legato_add_sndfile()
legato_dependency(sndfile INCLUDE "${sndfile_DIR}/include")
target_link_libraries(deps_sndfile INTERFACE sndfile)
