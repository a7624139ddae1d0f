/* What inputs_outputs.c, which makes a model's inputs and outputs, shares with state.c and
 * dimensions.c. */
#ifndef PB_IMPORT_ONNX_INPUTS_OUTPUTS_H
#define PB_IMPORT_ONNX_INPUTS_OUTPUTS_H

#include <string.h>

#include "import/onnx/importer.h"
#include "import/settings.h"

typedef struct pb_onnx_state {
    const pb_setting *setting;
    pb_value variable;
    pb_value current; /* what the model sees */
    pb_value length;  /* the variable that holds the size of `growing_axis`, or PB_NONE */
    int32_t growing_axis;
    int32_t output; /* its position among the model's */
} pb_onnx_state;

typedef struct pb_onnx_io {
    pb_onnx_importer *importer;
    pb_graph *graph;
    pb_arena *arena;
    const pb_onnx_graph *model;
    pb_name_vector input_names, output_names;
    pb_map initialized; /* the names of the initializers */
    pb_setting_vector shapes, dims, layouts, state_settings;
    pb_array *constants; /* for each input; of no type unless an option fixes it */
    pb_map sizes;        /* of the symbolic dimensions that are settled, as expressions, by name */
    pb_map used_names;   /* of the dimensions that inputs have */
    pb_map used_sizes;   /* what stands for them, by axis and input */

    PB_VECTOR(pb_onnx_state) states;
    pb_map lengths;        /* the variables that hold growing dimensions, by name */
    pb_map next_lengths;   /* their values after a run, as expressions */
    pb_map branch_outputs; /* the numbers of the states that they become, by address */
} pb_onnx_io;

/* Maps by name, in which 0 stands for none. */
static inline int32_t get(const pb_map *map, const char *name) {
    return (int32_t)pb_map_get(map, name, strlen(name), 0);
}

static inline void set(const pb_onnx_io *io, pb_map *map, const char *name, int32_t value) {
    pb_map_set(io->arena, map, name, strlen(name), value);
}

/* What the model and the options together say of an input. */
pb_type pb_onnx_input_type(const pb_onnx_io *io, const pb_onnx_port *input);
pb_tuple pb_onnx_input_shape(pb_onnx_io *io, const pb_onnx_port *input);
pb_size_range pb_onnx_input_range(const pb_onnx_io *io, const pb_onnx_port *input, int32_t axis);

/* The range for a dimension that no option mentions, from its name or else from its place. */
pb_size_range pb_dimension_default(const char *name, pb_type type, int32_t axis, int32_t rank);

/* Makes an input a state, and returns what the model sees of it. */
pb_value pb_onnx_state_add(pb_onnx_io *io, const pb_onnx_port *input, const pb_setting *setting);

/* These go before and after the translation of the model. A state's output is then no tensor. */
void pb_onnx_states_prepare(pb_onnx_io *io);
void pb_onnx_states_assign(pb_onnx_io *io, const pb_onnx_value *outputs);

#endif
