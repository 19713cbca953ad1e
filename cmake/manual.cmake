# What the program says of itself: man pages, shell completions and the JSON Schema.

set(manual ${PROJECT_BINARY_DIR}/manual)
if(CMAKE_CROSSCOMPILING)
  return() # The program cannot run here.
endif()

find_program(CUSTODY_PYTHON python3 REQUIRED)
file(GLOB generator CONFIGURE_DEPENDS packaging/manual/*.py)
add_custom_command(OUTPUT manual/record.schema.json
  COMMAND ${CUSTODY_PYTHON} -B ${PROJECT_SOURCE_DIR}/packaging/manual $<TARGET_FILE:custody> ${manual}
  DEPENDS custody ${generator}
  COMMENT "Writing the man pages, completions and JSON Schema"
  VERBATIM)
add_custom_target(manual-pages ALL DEPENDS manual/record.schema.json)
