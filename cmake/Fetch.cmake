# legato_fetch(<name> <version> URL <archive> SHA256 <hash> <CONDA|APT_SOURCE|APT_HEADERS> <package>)
#
# Sets <name>_DIR to a folder with that version's files, fetching them the first time: the upstream
# archive, or the named package where upstream cannot be reached. Everything happens in a scratch
# folder and ends with one rename, so an interrupted fetch leaves nothing that looks finished.

set(LEGATO_DEPS_DIR "${PROJECT_SOURCE_DIR}/.deps" CACHE PATH "Where third-party code is unpacked")

# The helpers read `name`, `version`, `arg_URL`, `scratch` and `lists` from legato_fetch.

function(legato_fetch_failed why)
  message(FATAL_ERROR "Cannot get ${name} ${version}: ${arg_URL} is out of reach, and ${why}\n"
                      "To build offline, unpack that archive as ${LEGATO_DEPS_DIR}/${name}-${version}.")
endfunction()

function(legato_fetch_run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${scratch}" RESULT_VARIABLE status
                  OUTPUT_VARIABLE output ERROR_VARIABLE errors)
  if(NOT status EQUAL 0)
    list(JOIN ARGN " " command)
    legato_fetch_failed("`${command}` failed (${status}):\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(legato_fetch_conda package)
  find_program(conda NAMES micromamba mamba conda NO_CACHE)
  if(NOT conda)
    legato_fetch_failed("none of micromamba, mamba and conda is installed.")
  endif()
  # Only the headers are kept, so the x86 package serves every machine.
  legato_fetch_run("${CMAKE_COMMAND}" -E env CONDA_SUBDIR=linux-64 "CONDA_PKGS_DIRS=${scratch}/packages"
                   CONDA_REGISTER_ENVS=false
                   "${conda}" create --yes --quiet --no-deps --prefix "${scratch}/prefix"
                   --override-channels --channel conda-forge "${package}==${version}")
  file(COPY "${scratch}/prefix/include" DESTINATION "${scratch}/unpacked/${name}")
endfunction()

# Runs apt-get on private package lists, which needs no root and leaves the system alone.
# Sets `file` to the download that matches `wanted`.
function(legato_fetch_apt wanted)
  set(apt apt-get -o "Dir::State::Lists=${lists}" -o "Dir::Cache=${lists}/cache"
          -o "Dir::Etc::SourceList=${lists}.list" -o Dir::Etc::SourceParts=-)
  get_property(updated GLOBAL PROPERTY LEGATO_APT_UPDATED)
  if(NOT updated)
    # The system's own mirrors, with their source packages switched on.
    legato_fetch_run(apt-get indextargets --no-release-info --format "$(REPO_URI) $(RELEASE) $(COMPONENT)"
                     "Created-By: Packages")
    string(REGEX MATCHALL "[^\n]+/(debian|ubuntu)[^\n]+" mirrors "${output}")
    list(REMOVE_DUPLICATES mirrors)
    list(TRANSFORM mirrors REPLACE "(.+)" "deb \\1\ndeb-src \\1\n")
    file(WRITE "${lists}.list" ${mirrors})
    file(MAKE_DIRECTORY "${lists}/partial")
    legato_fetch_run(${apt} update)
    set_property(GLOBAL PROPERTY LEGATO_APT_UPDATED TRUE)
  endif()
  legato_fetch_run(${apt} ${ARGN})
  file(GLOB file "${scratch}/${wanted}")
  if(NOT file)
    legato_fetch_failed("this system's apt has another version.")
  endif()
  set(file "${file}" PARENT_SCOPE)
endfunction()

function(legato_fetch name version)
  cmake_parse_arguments(arg "" "URL;SHA256;CONDA;APT_SOURCE;APT_HEADERS" "" ${ARGN})
  set(folder "${LEGATO_DEPS_DIR}/${name}-${version}")
  set(${name}_DIR "${folder}" PARENT_SCOPE)
  if(NOT EXISTS "${folder}")
    file(LOCK "${LEGATO_DEPS_DIR}" DIRECTORY GUARD FUNCTION)  # Another build may be fetching it now.
  endif()
  if(EXISTS "${folder}")
    return()
  endif()

  message(STATUS "Fetching ${name} ${version}")
  set(scratch "${LEGATO_DEPS_DIR}/scratch")
  set(lists "${PROJECT_BINARY_DIR}/apt-lists")
  file(REMOVE_RECURSE "${scratch}")
  file(MAKE_DIRECTORY "${scratch}/unpacked")

  file(DOWNLOAD "${arg_URL}" "${scratch}/upstream" STATUS status INACTIVITY_TIMEOUT 30 TLS_VERIFY ON)
  if(status MATCHES "^0;")
    file(SHA256 "${scratch}/upstream" hash)
    if(NOT hash STREQUAL arg_SHA256)
      message(FATAL_ERROR "${arg_URL} has SHA-256 ${hash}, not the pinned ${arg_SHA256}.")
    endif()
    file(ARCHIVE_EXTRACT INPUT "${scratch}/upstream" DESTINATION "${scratch}/unpacked")
  elseif(arg_CONDA)
    legato_fetch_conda(${arg_CONDA})
  elseif(arg_APT_SOURCE)
    legato_fetch_apt("*_${version}*.orig.tar.*[z2]" source --download-only ${arg_APT_SOURCE})
    file(ARCHIVE_EXTRACT INPUT "${file}" DESTINATION "${scratch}/unpacked")
  else()
    legato_fetch_apt("*_${version}-*.deb" download ${arg_APT_HEADERS})
    legato_fetch_run(dpkg-deb --extract "${file}" unpacked)
  endif()

  file(GLOB unpacked "${scratch}/unpacked/*")
  file(RENAME "${unpacked}" "${folder}")
  file(REMOVE_RECURSE "${scratch}")
endfunction()
