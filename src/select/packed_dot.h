/* Instructions for narrow formats take words that hold several neighbours along the sum. Seen as
 * one of words, such a contraction suits the ordinary skeletons: only their instruction changes. */
#ifndef PB_SELECT_PACKED_DOT_H
#define PB_SELECT_PACKED_DOT_H

#include "select/select.h"

/* Whether the contraction's sum is a whole number of such words of its first operand. */
bool pb_can_pack_dot(pb_schedule *schedule, const pb_plan *plan, pb_type word);

/* The same contraction with operands of the types `words`, and each one's `format` set. Both hold
 * equally many elements, or half of one. It adds a copy of any operand that lies badly. */
const pb_plan *pb_pack_dot(pb_selection *selection, const pb_plan *plan, const pb_type words[2]);

/* That of an operand which is not yet words. */
pb_number_format pb_operand_format(const pb_term_pool *terms, const pb_operand *operand);

#endif
