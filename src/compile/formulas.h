/* Index expressions as slots of the program's formula table, which a run evaluates. */
#ifndef PB_COMPILE_FORMULAS_H
#define PB_COMPILE_FORMULAS_H

#include "compile/compilation.h"

pb_slot pb_slot_of(pb_compilation *compilation, pb_index index);
pb_slot pb_slot_combine(pb_compilation *compilation, pb_formula_kind kind, pb_slot a, pb_slot b);
pb_slot pb_slot_constant(pb_compilation *compilation, int64_t value);

#endif
