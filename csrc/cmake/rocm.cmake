if(NOT PGEMM_HIPCC)
  message(FATAL_ERROR "The rocm backend needs hipcc: put it on PATH or set ROCM_PATH")
endif()
string(REGEX MATCHALL "[^;, ]+" archs "$ENV{PYTORCH_ROCM_ARCH}")
if(NOT archs)
  set(archs gfx90a gfx942 gfx1100)
endif()
list(TRANSFORM archs PREPEND --offload-arch= OUTPUT_VARIABLE offload)

# CMake's HIP language refuses hipcc, the one name that AMD's packages and the distributions' have in common.
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel STEM name)
  add_custom_command(
    OUTPUT ${name}.o
    COMMAND $ENV{CMAKE_HIP_COMPILER_LAUNCHER} "${PGEMM_HIPCC}" -x hip ${offload} -std=c++17 -O3 -Wall -fPIC
            -fvisibility=hidden -DUSE_ROCM "-I${PROJECT_SOURCE_DIR}/src" -MD -MF ${name}.d
            -c "${PROJECT_SOURCE_DIR}/${kernel}" -o ${name}.o
    DEPENDS ${kernel}
    DEPFILE ${name}.d
    JOB_POOL "${CMAKE_JOB_POOL_COMPILE}"
    COMMENT "Building HIP object ${kernel}"
    VERBATIM)
  target_sources(_core PRIVATE "${PROJECT_BINARY_DIR}/${name}.o")
endforeach()

cmake_path(GET PGEMM_HIPCC PARENT_PATH rocm_bin)
list(PREPEND CMAKE_PREFIX_PATH $ENV{ROCM_PATH} "${rocm_bin}/..")
find_path(HIP_HEADERS hip/hip_runtime_api.h REQUIRED)
find_library(HIP_RUNTIME amdhip64 REQUIRED)
foreach(target _core pgemm_blas)
  target_compile_definitions(${target} PRIVATE USE_ROCM __HIP_PLATFORM_AMD__)
  target_include_directories(${target} SYSTEM PRIVATE "${HIP_HEADERS}")
endforeach()
target_link_libraries(_core PRIVATE "${HIP_RUNTIME}")

# TF32 and FP8 need hipBLASLt. Plain hipBLAS serves the rest, and the devices that hipBLASLt leaves out.
find_library(HIPBLAS hipblas REQUIRED)
target_sources(pgemm_blas PRIVATE src/vendor/hipblas.cpp)
target_link_libraries(pgemm_blas PRIVATE "${HIPBLAS}")
find_library(HIPBLASLT hipblaslt)
if(HIPBLASLT)
  target_sources(pgemm_blas PRIVATE src/vendor/lt.cpp)
  target_compile_definitions(pgemm_blas PRIVATE PGEMM_HIPBLASLT)
  target_link_libraries(pgemm_blas PRIVATE "${HIPBLASLT}")
endif()
