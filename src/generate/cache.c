/* Deals out the cache in pages. The lowest free page goes first, so the cache grows only when it is
 * full, and a sequence that is alone lies in one piece. */
#include "base/integer.h"
#include "generate/generator.h"

pb_error *pb_cache_reserve(pb_generator *generator, int64_t slots) {
    int64_t echoed;
    return pb_run(generator->context, generator->reserve_entry, &(pb_bytes){&slots, sizeof slots},
                  1, &(pb_buffer){&echoed, sizeof echoed}, 1);
}

pb_error *pb_cache_take_pages(pb_generator *generator, pb_sequence *sequence) {
    int64_t missing =
        pb_ceiling_divide(sequence->tokens.count, PB_PAGE_SLOTS) - sequence->pages.count;
    for (int32_t page = 0; missing > 0; page++) {
        if (page == generator->is_page_used.count) {
            int64_t slots = (page + missing) * PB_PAGE_SLOTS;
            PB_RETURN_IF_ERROR(slots > INT32_MAX ? pb_error_new(PB_LIMIT, "it has too many slots")
                                                 : pb_cache_reserve(generator, slots));
            while (generator->is_page_used.count < page + missing) {
                PB_PUSH(&generator->arena, generator->is_page_used, false);
            }
        }
        if (!generator->is_page_used.items[page]) {
            PB_PUSH(&sequence->arena, sequence->pages, page);
            generator->is_page_used.items[page] = true;
            missing--;
        }
    }
    return NULL;
}

void pb_cache_return_pages(pb_generator *generator, const pb_sequence *sequence) {
    PB_EACH (page, sequence->pages) {
        generator->is_page_used.items[*page] = false;
    }
}
