# Compiles the sensor. Linking to cu_bpf gives trace.skel.h and hook.skel.h, which embed it.

find_program(CUSTODY_CLANG REQUIRED
  NAMES clang clang-20 clang-19 clang-18 clang-17 clang-16 clang-15 clang-14)

# Ubuntu's /usr/sbin/bpftool is a wrapper that fails unless the running kernel's tools are there.
file(GLOB kernel_tools /usr/lib/linux-tools/* /usr/lib/linux-tools-*)
find_program(CUSTODY_BPFTOOL bpftool HINTS ${kernel_tools} PATHS /usr/sbin /sbin REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  set(bpf_arch x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(bpf_arch arm64)
else()
  message(FATAL_ERROR "The sensor supports x86-64 and arm64, not ${CMAKE_SYSTEM_PROCESSOR}")
endif()

set(bpf_flags -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -Wshadow -Wno-unused-parameter
  -D__TARGET_ARCH_${bpf_arch} -I${PROJECT_SOURCE_DIR} -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
if(CUSTODY_WERROR)
  list(APPEND bpf_flags -Werror)
endif()
# The BPF target has no system headers of its own: it borrows the C compiler's.
foreach(directory ${libbpf_INCLUDE_DIRS} ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES})
  list(APPEND bpf_flags -idirafter${directory})
endforeach()

set(bpf_output ${PROJECT_BINARY_DIR}/sensor)
file(MAKE_DIRECTORY ${bpf_output})

# Linking the one object drops its DWARF and keeps its BTF.
foreach(tier trace hook)
  add_custom_command(
    OUTPUT ${bpf_output}/${tier}.skel.h
    COMMAND ${CUSTODY_CLANG} ${bpf_flags} -MD -MF ${tier}.d -MT ${bpf_output}/${tier}.skel.h
            -c ${PROJECT_SOURCE_DIR}/bpf/${tier}.bpf.c -o ${tier}.debug.o
    COMMAND ${CUSTODY_BPFTOOL} gen object ${tier}.bpf.o ${tier}.debug.o
    COMMAND ${CUSTODY_BPFTOOL} gen skeleton ${tier}.bpf.o name cu_${tier} > ${tier}.skel.new
    COMMAND ${CMAKE_COMMAND} -E rename ${tier}.skel.new ${tier}.skel.h
    DEPENDS ${PROJECT_SOURCE_DIR}/bpf/${tier}.bpf.c
    DEPFILE ${bpf_output}/${tier}.d
    WORKING_DIRECTORY ${bpf_output}
    COMMENT "Building the sensor's ${tier} tier"
    VERBATIM)
endforeach()
add_custom_target(cu_skeleton DEPENDS ${bpf_output}/trace.skel.h ${bpf_output}/hook.skel.h)

add_library(cu_bpf INTERFACE)
target_include_directories(cu_bpf SYSTEM INTERFACE ${bpf_output})
add_dependencies(cu_bpf cu_skeleton)
