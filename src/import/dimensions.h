/* The names and the default ranges of a model's symbolic dimensions. */
#ifndef PB_IMPORT_DIMENSIONS_H
#define PB_IMPORT_DIMENSIONS_H

#include "import/settings.h"

/* The name of a symbolic axis of an input. One that the model leaves unnamed is "INPUT.AXIS". */
const char *pb_dimension_name(pb_arena *arena, const pb_onnx_port *input, int32_t axis);

/* The range for a dimension that no option mentions, from its name or else from its place. */
pb_size_range pb_dimension_default(const char *name, pb_type type, int32_t axis, int32_t rank);

#endif
