#include "gpu/compile/ranking.h"

#include <string.h>

void pb_gpu_offer(pb_gpu_ranking *ranking, pb_gpu_way way) {
    /* It displaces the leader of its own kind, or else the last. */
    int32_t place = 0;
    while (place < ranking->leaders.count && place < ranking->rank &&
           memcmp(ranking->leaders.items[place].kind, way.kind, sizeof way.kind) != 0) {
        place++;
    }
    if (place == ranking->leaders.count) {
        PB_PUSH(ranking->arena, ranking->leaders, way);
    } else if (ranking->leaders.items[place].cycles <= way.cycles) {
        return;
    }
    pb_gpu_way *leaders = ranking->leaders.items;
    for (; place > 0 && leaders[place - 1].cycles > way.cycles; place--) {
        leaders[place] = leaders[place - 1];
    }
    leaders[place] = way;
    leaders[place].tiling = pb_duplicate(ranking->arena, way.tiling, 1, way.size);
}

const void *pb_gpu_ranked(const pb_gpu_ranking *ranking) {
    int32_t count = ranking->leaders.count;
    return count > 0 ? ranking->leaders.items[ranking->rank < count ? ranking->rank : 0].tiling
                     : NULL;
}
