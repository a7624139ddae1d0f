/* Dimensions that are declared from others: namesakes and broadcasts. */
#include <string.h>

#include "base/integer.h"
#include "index/shape.h"

pb_index pb_index_namesake(pb_index_pool *pool, pb_index dimension) {
    return pb_index_symbol(pool, *pb_index_as_symbol(pool, dimension));
}

/* The range of both, under the pool's present assumption. */
static void cover(const pb_index_pool *pool, pb_index a, pb_index b, int64_t *low, int64_t *high) {
    *low = pb_larger(pb_smaller(pb_index_at(pool, a)->low, pb_index_at(pool, b)->low), 0);
    *high = pb_larger(pb_larger(pb_index_at(pool, a)->high, pb_index_at(pool, b)->high), *low + 1);
}

pb_index pb_index_broadcast(pb_index_pool *pool, pb_index a, pb_index b) {
    const pb_index key[] = {a < b ? a : b, a < b ? b : a};
    for (int32_t number = 0; number < pool->symbols.count; number++) {
        if (memcmp(pool->symbols.items[number].operands, key, sizeof key) == 0) {
            return pb_index_symbol_at(pool, number);
        }
    }
    const char *names[] = {pb_index_format(pool, key[0]), pb_index_format(pool, key[1])};
    pb_symbol symbol = {strcmp(names[0], names[1]) == 0
                            ? names[0]
                            : pb_format(pool->arena, "broadcast(%s, %s)", names[0], names[1]),
                        PB_SYMBOL_DIMENSION, .operands = {key[0], key[1]}};
    cover(pool, a, b, &symbol.minimum, &symbol.maximum);
    pb_index_assume_usual(pool, true);
    cover(pool, a, b, &symbol.usual_minimum, &symbol.usual_maximum);
    pb_index_assume_usual(pool, false);
    symbol.typical = pb_larger(pb_index_typical(pool, a), pb_index_typical(pool, b));
    return pb_index_symbol(pool, symbol);
}

pb_tuple pb_index_broadcast_operands(const pb_index_pool *pool, pb_index index) {
    const pb_symbol *symbol = pb_index_as_symbol(pool, index);
    return symbol && symbol->operands[0] ? (pb_tuple){2, {symbol->operands[0], symbol->operands[1]}}
                                         : (pb_tuple){0};
}

bool pb_is_public_dimension(const pb_index_pool *pool, int32_t number) {
    const pb_symbol *symbols = pool->symbols.items;
    bool is_first = symbols[number].kind == PB_SYMBOL_DIMENSION && !symbols[number].operands[0];
    for (int32_t i = 0; is_first && i < number; i++) {
        is_first = symbols[i].kind != PB_SYMBOL_DIMENSION ||
                   strcmp(symbols[i].name, symbols[number].name) != 0;
    }
    return is_first;
}
