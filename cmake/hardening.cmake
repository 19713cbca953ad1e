# The defences that distributions expect, whatever the compiler's own defaults are.
include(CheckCSourceCompiles)

add_compile_options(-fPIE -fstack-protector-strong)
# On arm64, clang has this only from version 18.
if(NOT (CMAKE_C_COMPILER_ID STREQUAL Clang AND CMAKE_C_COMPILER_VERSION VERSION_LESS 18
    AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$"))
  add_compile_options(-fstack-clash-protection)
endif()
add_link_options(-pie -Wl,-z,relro,-z,now,-z,noexecstack)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_compile_options(-mbranch-protection=standard)
else()
  add_compile_options(-fcf-protection=full)
endif()

# Checked calls need the optimiser, and would hide calls from the sanitizers. A level that the
# builder has chosen stays.
if(NOT CUSTODY_SANITIZE AND NOT CMAKE_BUILD_TYPE STREQUAL Debug
    AND NOT CMAKE_C_FLAGS MATCHES _FORTIFY_SOURCE)
  check_c_source_compiles("#include <features.h>
    #if !__GLIBC_PREREQ(2, 35)
    #error
    #endif
    int main(int argc, char **argv) { return !__builtin_dynamic_object_size(argv, 0); }"
    CUSTODY_CAN_FORTIFY_3)
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=$<IF:$<BOOL:${CUSTODY_CAN_FORTIFY_3}>,3,2>)
endif()
