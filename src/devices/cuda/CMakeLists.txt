# All of the device that needs no CUDA. The tests put an emulated GPU under it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(legato_gpu OBJECT EXCLUDE_FROM_ALL ${sources})
legato_batch(legato_gpu)
target_link_libraries(legato_gpu PUBLIC legato::device deps::highway legato_warnings)

if(NOT LEGATO_CUDA)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
find_package(CUDAToolkit 12.0 QUIET)
set(LEGATO_NVIDIA_ROOTS "" CACHE STRING "Folders with the include/ and lib/ of cuDNN and cuBLASLt, to try before the toolkit")
function(legato_find_nvidia name header)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${LEGATO_NVIDIA_ROOTS} ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(${name}_LIBRARY NAMES ${ARGN} NAMES_PER_DIR HINTS ${LEGATO_NVIDIA_ROOTS} "${CUDAToolkit_LIBRARY_DIR}" PATH_SUFFIXES lib)
endfunction()
legato_find_nvidia(CUDNN cudnn_graph.h cudnn libcudnn.so.9)  # That header came with version 9.
legato_find_nvidia(CUBLASLT cublasLt.h cublasLt libcublasLt.so.${CUDAToolkit_VERSION_MAJOR})
if(NOT (CMAKE_CUDA_COMPILER AND CUDAToolkit_FOUND AND CUBLASLT_INCLUDE_DIR AND CUBLASLT_LIBRARY AND CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY))
  set(lack "The cuda device needs nvcc and cuBLASLt from CUDA 12 or later, and cuDNN 9")
  if(NOT LEGATO_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "${lack}.")
  endif()
  message(STATUS "${lack}, so it is left out.")
  return()
endif()

# The driver compiles the virtual one for any other GPU from Ampere on.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80 90-real)
endif()
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake knows it only from 3.25.2 on.
set(CMAKE_CUDA_EXTENSIONS OFF)

add_library(legato_cuda MODULE nvidia/blas.cpp nvidia/dnn.cpp nvidia/runtime.cpp)
add_library(legato_cuda_kernels OBJECT nvidia/launch.cu)
target_include_directories(legato_cuda_kernels PRIVATE $<TARGET_PROPERTY:legato_gpu,INCLUDE_DIRECTORIES>)
target_compile_options(legato_cuda_kernels PRIVATE --expt-relaxed-constexpr --threads=0 -lineinfo
                       --diag-suppress=128)  # In fmt.
set_target_properties(legato_cuda_kernels PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)

target_include_directories(legato_cuda SYSTEM PRIVATE "${CUDNN_INCLUDE_DIR}" "${CUBLASLT_INCLUDE_DIR}")
target_link_libraries(legato_cuda PRIVATE legato_gpu legato_cuda_kernels CUDA::cudart_static "${CUBLASLT_LIBRARY}" "${CUDNN_LIBRARY}")
set_target_properties(legato_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON LINKER_LANGUAGE CXX)

# Where registry.cpp looks: one place for programs, and one for the Python module.
if(SKBUILD)
  install(TARGETS legato_cuda LIBRARY DESTINATION legato/plugins)
  install(TARGETS legato_cuda LIBRARY DESTINATION "${SKBUILD_DATA_DIR}/lib/legato")
else()
  install(TARGETS legato_cuda LIBRARY DESTINATION lib/legato)
endif()
