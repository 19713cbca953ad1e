/* The JSON Schema of what cu_event_json() writes, derived from the table. */
#pragma once

#include "base/bytes.h"

/* Appends the schema, indented, with a line end. */
int cu_json_schema(struct cu_buf *out);
