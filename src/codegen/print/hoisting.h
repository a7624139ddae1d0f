/* What a branch computes is forgotten after it. A term that is needed outside it too would be
 * printed again, and in a chain of guards, such as a binary search's, twice as often for each link.
 */
#ifndef PB_CODEGEN_PRINT_HOISTING_H
#define PB_CODEGEN_PRINT_HOISTING_H

#include "plan/term.h"

/* The terms to compute before the branches of `guard`: those that they use, and that `root` needs
 * whatever any guard says. There are none unless another guard is behind one of them. */
pb_term_vector pb_terms_to_hoist(pb_term_pool *terms, pb_term root, pb_term guard);

#endif
