/* Giving a hook its parameters, bindings and inputs. */
#include "codegen/kernel.h"

/* A copy of a hook shares its lists, so a list that grows must first be its own. */
#define UNSHARE(vector) ((vector).capacity = (vector).count)

static pb_index new_variable(pb_kernel *kernel, pb_index extent) {
    int32_t number = PB_FIRST_BACKEND_VARIABLE + kernel->variable_count++;
    PB_ASSERT(kernel->arena, number < PB_FIRST_PRINTER_VARIABLE);
    return pb_index_variable(kernel->indices, number, extent);
}

pb_index pb_hook_parameter(pb_kernel *kernel, pb_hook *hook, pb_index extent) {
    pb_index variable = new_variable(kernel, extent);
    pb_tuple_append(kernel->indices, &hook->parameters, variable);
    return variable;
}

pb_index pb_hook_axes(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes) {
    pb_index position = pb_hook_parameter(kernel, hook, pb_axes_size(kernel->indices, axes));
    pb_hook_bind_flat(kernel, hook, axes, position);
    return position;
}

pb_index pb_hook_lanes(pb_kernel *kernel, pb_hook *hook, int64_t lanes) {
    hook->lane = new_variable(kernel, pb_index_constant(kernel->indices, lanes));
    return hook->lane;
}

void pb_hook_bind(pb_kernel *kernel, pb_hook *hook, pb_index variable, pb_index value) {
    UNSHARE(hook->bound);
    UNSHARE(hook->bindings);
    PB_PUSH(kernel->arena, hook->bound, variable);
    PB_PUSH(kernel->arena, hook->bindings, value);
}

static void bind_point(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, pb_tuple point) {
    for (int32_t axis = 0; axis < point.rank; axis++) {
        pb_hook_bind(kernel, hook, axes->variables.at[axis], point.at[axis]);
    }
}

void pb_hook_bind_flat(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, pb_index position) {
    bind_point(kernel, hook, axes, pb_unflatten(kernel->indices, position, &axes->extents));
}

void pb_hook_bind_chunk(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, pb_index chunk) {
    int32_t last = axes->extents.rank - 1;
    if (last < 0) {
        return;
    }
    int64_t lanes = pb_index_at(kernel->indices, hook->lane)->high + 1;
    pb_tuple shape = axes->extents;
    shape.at[last] = pb_index_ceiling_div(kernel->indices, shape.at[last], lanes);
    pb_tuple point = pb_unflatten(kernel->indices, chunk, &shape);
    point.at[last] = pb_position_in_tile(kernel->indices, point.at[last], lanes, hook->lane);
    bind_point(kernel, hook, axes, point);
}

void pb_hook_chunks(pb_kernel *kernel, pb_hook *hook, const pb_axes *axes, int64_t lanes) {
    pb_index chunk = pb_hook_parameter(kernel, hook, pb_axes_tiles(kernel->indices, axes, lanes));
    pb_hook_lanes(kernel, hook, lanes);
    pb_hook_bind_chunk(kernel, hook, axes, chunk);
}

void pb_hook_take(pb_kernel *kernel, pb_hook *hook, pb_term input, bool per_lane) {
    UNSHARE(hook->inputs);
    PB_PUSH(kernel->arena, hook->inputs, {input, per_lane});
}

void pb_hook_take_row_statistics(pb_kernel *kernel, pb_hook *hook) {
    pb_hook_take(kernel, hook, pb_term_given(kernel->terms, PB_F32, PB_GIVEN_GREATEST), false);
    pb_hook_take(kernel, hook, pb_term_given(kernel->terms, PB_F32, PB_GIVEN_TOTAL), false);
}
