/* The method for scatters that combines updates in shared memory. gpu/kernels/scatter/bins.cu
 * explains the terms. */
#include "base/integer.h"
#include "gpu/compile/emit.h"
#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"
#include "gpu/compile/scatter/hooks.h"
#include "gpu/compile/scatter/methods.h"
#include "select/scatter.h"

enum {
    BIN_BYTES = 56 << 10, /* so that a block fits any GPU, and several fit most processors */
    MOST_BUCKETS = 4097,  /* with more, a run is shorter than a sector */
    MOST_UPDATES = INT32_MAX / 4,
    WIDEST_SLICE = 16,     /* beside which sorting an update costs more than adding it twice */
    PLACES_PER_UPDATE = 8, /* with more, visiting every place costs more than sorting */
    SHORTEST_PIECE = 2048, /* elements of updates, for sharing them to pay for a launch */
    BLOCKS_EACH = 2,       /* for each processor, so that one loads while another waits */
    LARGEST_BLOCK = 512,
    GROUPED_BLOCK = 128,
    SMALLEST_GROUP = 8,    /* whose loads fill a sector */
    LOADED_REGISTERS = 32, /* of a thread's updates that are in flight at once */
    MOST_IN_FLIGHT = 8,
    MOST_TILE_ITEMS = 16,
    FOLDED_IN_FLIGHT = 4,
    LARGEST_PACK = 4,
    SHORTEST_RUN = 4,        /* in packs, so that few entries are padding */
    FEWEST_SPARSE = 1 << 20, /* places that take longer to visit than a sort's launches */
    PIECE_WORDS = 4,
};

/* Where a plan's batch goes. It may count as part of both the updates and the places. */
enum {
    BATCH_APART,
    BATCH_LEADS,
    BATCH_TRAILS
};

/* The launches, in order. */
enum {
    PARTITIONS,
    TAKES_BUCKETS,
    TAKES_PIECES,
    FOLDS
};

/* The plan's storages. */
enum {
    PARTIALS,
    ENTRIES,
    STARTS,
    PIECES,
    STORAGE_COUNT
};

/* With `parts_slice`, the slice counts as batch. There are up to `pieces`, of at least `shortest`
 * updates. `tile_items` is 0 if there is no partition. A processor takes at most `resident` blocks,
 * unless that is 0. */
PB_SETTINGS(binning, parts_slice, batch_order, lanes, bucket_places, pieces, shortest, threads,
            groups, items, tile_items, pack, resident, launch);

/* A plan as the skeletons see it. */
typedef struct shape {
    pb_gpu_scatter_axes axes;
    pb_index place; /* of an update, as a position in `places` */
    pb_type element;
    bool replaces;
} shape;

static shape shape_of(pb_schedule *schedule, const pb_plan *plan, const binning *chosen) {
    pb_index_pool *indices = schedule->indices;
    pb_scatter_rows rows =
        chosen->parts_slice ? (pb_scatter_rows){plan->rows} : pb_scatter_rows_of(schedule, plan);
    shape own = {.axes = {.updates = plan->inner, .places = plan->columns, .slice = rows.slice},
                 .place = pb_scatter_place(schedule, plan),
                 .element = pb_term_type(&schedule->terms, plan->reductions.items[0].operand),
                 .replaces = plan->reductions.items[0].combiner == PB_COPY};
    pb_index row = pb_axes_position(indices, &rows.batch);
    if (chosen->batch_order == BATCH_LEADS) {
        own.axes.updates = pb_axes_join(indices, &rows.batch, &plan->inner);
        own.axes.places = pb_axes_join(indices, &rows.batch, &plan->columns);
        own.place = pb_index_add(indices, own.place,
                                 pb_index_mul(indices, row, pb_axes_size(indices, &plan->columns)));
    } else if (chosen->batch_order == BATCH_TRAILS) {
        own.axes.updates = pb_axes_join(indices, &plan->inner, &rows.batch);
        own.axes.places = pb_axes_join(indices, &plan->columns, &rows.batch);
        own.place = pb_index_add(
            indices, row, pb_index_mul(indices, own.place, pb_axes_size(indices, &rows.batch)));
    } else {
        own.axes.batch = rows.batch;
    }
    return own;
}

/* ---- Sizes ---- */

static const int64_t word = sizeof(uint32_t);

/* Of one place's bins. */
static int64_t place_bytes(pb_index_pool *indices, const shape *own) {
    int64_t words = pb_type_is(own->element, PB_FLOAT) ? 3 : 2;
    return own->replaces ? word : words * word * pb_axes_most(indices, &own->axes.slice);
}

/* Fetching single elements by their numbers would waste most of each sector. */
static bool carries_updates(const shape *own) {
    return !own->replaces && own->axes.slice.extents.rank == 0 &&
           (int64_t)pb_type_size(own->element) <= word;
}

static int64_t entry_bytes(const shape *own) {
    return carries_updates(own) ? 2 * word : word;
}

static int64_t tile_of(const binning *chosen) {
    return LARGEST_BLOCK * chosen->tile_items;
}

static int64_t most_buckets(pb_index_pool *indices, const shape *own, const binning *chosen) {
    return pb_ceiling_divide(pb_axes_most(indices, &own->axes.places), chosen->bucket_places);
}

/* With every run's padding. */
static int64_t tile_packs(pb_index_pool *indices, const shape *own, const binning *chosen) {
    int64_t runs = pb_smaller(most_buckets(indices, own, chosen), tile_of(chosen));
    return (tile_of(chosen) + runs * (chosen->pack - 1)) / chosen->pack;
}

static pb_index list_packs(pb_index_pool *indices, const shape *own, const binning *chosen) {
    return pb_index_times(indices, pb_axes_tiles(indices, &own->axes.updates, tile_of(chosen)),
                          tile_packs(indices, own, chosen));
}

static pb_index pieces_of(pb_index_pool *indices, const shape *own, const binning *chosen) {
    pb_index whole = pb_index_div(indices, pb_axes_size(indices, &own->axes.updates),
                                  pb_index_constant(indices, chosen->shortest));
    return pb_index_min(indices, pb_index_max(indices, whole, pb_index_constant(indices, 1)),
                        pb_index_constant(indices, chosen->pieces));
}

static pb_index all_pieces(pb_index_pool *indices, const shape *own, const binning *chosen) {
    return pb_index_mul(indices, pb_axes_size(indices, &own->axes.batch),
                        pieces_of(indices, own, chosen));
}

static int64_t cells_of(pb_index_pool *indices, const shape *own, const binning *chosen) {
    return chosen->bucket_places * pb_axes_most(indices, &own->axes.slice) / chosen->lanes;
}

/* For a block_sum. */
static int64_t room_bytes(const pb_schedule *schedule) {
    return LARGEST_BLOCK / pb_gpu_of(schedule)->warp_size * word;
}

static int64_t partition_bytes(pb_schedule *schedule, const shape *own, const binning *chosen) {
    return tile_packs(schedule->indices, own, chosen) * chosen->pack * entry_bytes(own) +
           room_bytes(schedule) + (most_buckets(schedule->indices, own, chosen) + 2) * word;
}

/* ---- Emitting ---- */

/* What buckets.cuh asks for, and the list of entries if there is one. */
static void define_buckets(pb_kernel *kernel, const shape *own, const binning *chosen) {
    pb_kernel_define(kernel, "ELEMENT", "%s", pb_type_name(own->element));
    pb_kernel_constant(kernel, "CHUNK_LANES", chosen->lanes);
    pb_kernel_constant(kernel, "BUCKET_PLACES", chosen->bucket_places);
    pb_kernel_constant(kernel, "CARRIES_UPDATES", chosen->tile_items && carries_updates(own));
    pb_index updates = pb_axes_size(kernel->indices, &own->axes.updates);
    pb_kernel_size(kernel, "UPDATES", updates);
    pb_kernel_constant(kernel, "PACK", chosen->pack);
    pb_kernel_constant(kernel, "TILE_PACKS", tile_packs(kernel->indices, own, chosen));
    if (chosen->tile_items) {
        pb_use use = chosen->launch == PARTITIONS ? PB_WRITES : PB_READS;
        pb_index tiles = pb_kernel_cover(kernel, updates, tile_of(chosen));
        pb_kernel_constant(kernel, "TILE", tile_of(chosen));
        pb_kernel_size(kernel, "TILES", tiles);
        pb_kernel_reach(kernel, list_packs(kernel->indices, own, chosen));
        pb_kernel_pointer(kernel, "entries", kernel->plan->storages.items[ENTRIES], use);
        pb_kernel_pointer(kernel, "starts", kernel->plan->storages.items[STARTS], use);
        pb_kernel_reach(kernel, pb_index_times(kernel->indices, tiles,
                                               most_buckets(kernel->indices, own, chosen) + 1));
    }
}

static void emit_partition(pb_kernel *kernel, const void *settings) {
    const binning *chosen = settings;
    pb_index_pool *indices = kernel->indices;
    shape own = shape_of(kernel->schedule, kernel->plan, chosen);
    define_buckets(kernel, &own, chosen);
    pb_gpu_place_hook(kernel, &own.axes, own.place);
    if (carries_updates(&own)) {
        pb_gpu_update_hook(kernel, &own.axes, 1);
    }
    pb_kernel_constant(kernel, "ITEMS", chosen->tile_items);
    pb_kernel_constant(kernel, "RESIDENT_BLOCKS", BLOCKS_EACH);
    pb_kernel_constant(kernel, "MOST_BUCKETS", most_buckets(indices, &own, chosen));
    pb_kernel_size(kernel, "BUCKETS",
                   pb_axes_tiles(indices, &own.axes.places, chosen->bucket_places));
    pb_gpu_finish(kernel, "gpu/kernels/scatter/partition.cu",
                  pb_axes_tiles(indices, &own.axes.updates, tile_of(chosen)),
                  (pb_gpu_block){LARGEST_BLOCK, partition_bytes(kernel->schedule, &own, chosen)});
}

static void define_pieces(pb_kernel *kernel, const shape *own, const binning *chosen) {
    pb_index_pool *indices = kernel->indices;
    const pb_storage *storages = kernel->plan->storages.items;
    pb_index all = chosen->tile_items ? list_packs(indices, own, chosen)
                                      : pb_axes_size(indices, &own->axes.updates);
    pb_index pieces = pieces_of(indices, own, chosen);
    pb_index excess =
        pb_index_max(indices, pb_index_plus(indices, all, -1), pb_index_constant(indices, 0));
    pb_kernel_constant(kernel, "MAY_CUT", chosen->pieces > 1);
    pb_kernel_size(kernel, "PIECES", pieces);
    pb_kernel_size(kernel, "PIECE_LENGTH",
                   pb_index_plus(indices, pb_index_div(indices, excess, pieces), 1));
    if (chosen->launch != TAKES_BUCKETS) {
        pb_kernel_pointer(kernel, "partials", storages[PARTIALS],
                          chosen->launch == FOLDS ? PB_READS : PB_WRITES);
        pb_kernel_reach(kernel, pb_index_times(indices, all_pieces(indices, own, chosen),
                                               cells_of(indices, own, chosen)));
    }
    if (chosen->tile_items && chosen->pieces > 1) {
        pb_kernel_pointer(kernel, "pieces", storages[PIECES],
                          chosen->launch == TAKES_BUCKETS ? PB_WRITES : PB_READS);
    }
}

static pb_index blocks_of(pb_kernel *kernel, const shape *own, const binning *chosen) {
    pb_index_pool *indices = kernel->indices;
    pb_index batch = pb_axes_size(indices, &own->axes.batch);
    pb_index buckets = pb_axes_tiles(indices, &own->axes.places, chosen->bucket_places);
    if (chosen->launch == TAKES_BUCKETS) {
        return chosen->tile_items ? buckets : pb_kernel_cover(kernel, batch, chosen->groups);
    }
    /* Without a bucket, nothing has described the pieces. */
    pb_index has_buckets = pb_index_min(indices, buckets, pb_index_constant(indices, 1));
    return pb_index_mul(indices, all_pieces(indices, own, chosen), has_buckets);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const binning *chosen = settings;
    pb_index_pool *indices = kernel->indices;
    shape own = shape_of(kernel->schedule, kernel->plan, chosen);
    int64_t chunks = pb_axes_most(indices, &own.axes.slice) / chosen->lanes;
    define_buckets(kernel, &own, chosen);
    define_pieces(kernel, &own, chosen);
    if (!chosen->tile_items) {
        pb_gpu_place_hook(kernel, &own.axes, own.place);
    }
    pb_gpu_update_hook(kernel, &own.axes, chosen->lanes);
    if (chosen->launch != TAKES_PIECES) {
        pb_gpu_total_hook(kernel, &own.axes, chosen->lanes);
    }

    pb_kernel_constant(kernel, "TAKES_BUCKETS", chosen->launch == TAKES_BUCKETS);
    pb_kernel_constant(kernel, "TAKES_PIECES", chosen->launch == TAKES_PIECES);
    pb_kernel_constant(kernel, "FOLDS", chosen->launch == FOLDS);
    pb_kernel_constant(kernel, "IS_PARTITIONED", chosen->tile_items > 0);
    pb_kernel_constant(kernel, "REPLACES", own.replaces);
    pb_kernel_constant(kernel, "IS_FLOAT", pb_type_is(own.element, PB_FLOAT));
    pb_kernel_constant(kernel, "CHUNKS", chunks);
    pb_kernel_constant(kernel, "ITEMS", chosen->items);
    pb_kernel_constant(kernel, "GROUP_THREADS", chosen->threads / chosen->groups);
    pb_kernel_size(kernel, "BATCH", pb_axes_size(indices, &own.axes.batch));
    pb_kernel_size(kernel, "PLACES", pb_axes_size(indices, &own.axes.places));
    pb_index updates = pb_axes_size(indices, &own.axes.updates);
    pb_kernel_reach(kernel, pb_index_plus(indices, pb_index_times(indices, updates, 2 * chunks),
                                          chosen->items * chosen->threads));
    int64_t bytes = chosen->groups * chosen->bucket_places * place_bytes(indices, &own) +
                    (chosen->tile_items ? 2 * chosen->threads * word : 0) +
                    room_bytes(kernel->schedule);
    if (chosen->resident) {
        const pb_gpu *gpu = pb_gpu_of(kernel->schedule);
        bytes = pb_larger(bytes, gpu->processor_shared_bytes / (chosen->resident + 1) + word);
    }
    pb_gpu_finish(kernel, "gpu/kernels/scatter/bins.cu", blocks_of(kernel, &own, chosen),
                  (pb_gpu_block){chosen->threads, chosen->launch == FOLDS ? 0 : bytes});
}

/* ---- The launches ---- */

static pb_storage_vector make_storages(pb_schedule *schedule, const shape *own,
                                       const binning *chosen) {
    pb_index_pool *indices = schedule->indices;
    pb_storage *storages = PB_NEW(schedule->arena, pb_storage, STORAGE_COUNT);
    if (chosen->pieces > 1) {
        int64_t each = cells_of(indices, own, chosen) * (own->replaces ? 1 : chosen->lanes);
        storages[PARTIALS] =
            pb_storage_temporary(schedule, own->replaces ? PB_I32 : own->element,
                                 pb_index_times(indices, all_pieces(indices, own, chosen), each));
    }
    if (chosen->tile_items) {
        pb_index buckets = pb_axes_tiles(indices, &own->axes.places, chosen->bucket_places);
        pb_index starts = pb_index_mul(indices, pb_index_plus(indices, buckets, 1),
                                       pb_axes_tiles(indices, &own->axes.updates, tile_of(chosen)));
        storages[ENTRIES] = pb_storage_temporary(
            schedule, carries_updates(own) ? PB_U64 : PB_U32,
            pb_index_times(indices, list_packs(indices, own, chosen), chosen->pack));
        storages[STARTS] = pb_storage_temporary(schedule, PB_U16, starts);
    }
    if (chosen->tile_items && chosen->pieces > 1) {
        storages[PIECES] = pb_storage_temporary(
            schedule, PB_I32, pb_index_constant(indices, chosen->pieces * PIECE_WORDS));
    }
    return (pb_storage_vector){storages, STORAGE_COUNT, STORAGE_COUNT};
}

static const pb_method partition = {"partition", PB_WITH_SETTINGS(binning), .emit = emit_partition};
static const pb_method method;

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    binning chosen = *(const binning *)settings;
    shape own = shape_of(selection->schedule, plan, &chosen);
    pb_plan launch = *plan;
    launch.storages = make_storages(selection->schedule, &own, &chosen);
    if (chosen.tile_items) {
        pb_add_launch(selection, &partition, &launch, &chosen);
    }
    if (chosen.tile_items || chosen.pieces == 1) {
        chosen.launch = TAKES_BUCKETS;
        pb_add_launch(selection, &method, &launch, &chosen);
    }
    if (chosen.pieces > 1) {
        chosen.launch = TAKES_PIECES;
        pb_add_launch(selection, &method, &launch, &chosen);
        chosen.launch = FOLDS;
        chosen.threads = PB_GPU_LARGE_BLOCK;
        chosen.items = FOLDED_IN_FLIGHT;
        pb_add_launch(selection, &method, &launch, &chosen);
    }
}

static const pb_method method = {"bins", PB_WITH_SETTINGS(binning), 0, expand, emit};

/* ---- Choosing ---- */

static bool fits_block(pb_index_pool *indices, const shape *own) {
    int64_t slice = pb_axes_most(indices, &own->axes.slice);
    return slice > 0 && slice <= BIN_BYTES &&
           pb_axes_most(indices, &own->axes.places) <= BIN_BYTES / place_bytes(indices, own);
}

/* Neighbouring threads take neighbouring updates, or chunks of one, so those should be neighbours
 * in memory. */
static binning arrange(pb_schedule *schedule, const pb_plan *plan) {
    pb_scatter_rows rows = pb_scatter_rows_of(schedule, plan);
    pb_term_vector loaded = pb_reduced_terms(schedule->arena, plan);
    binning chosen = {.parts_slice = true, .groups = 1, .pack = 1};
    shape own = shape_of(schedule, plan, &chosen);
    if (pb_gpu_lies_along(schedule, loaded, &plan->inner, &rows.slice) &&
        fits_block(schedule->indices, &own)) {
        return chosen;
    }
    chosen.parts_slice = false;
    PB_PUSH(schedule->arena, loaded, plan->operands[0].term);
    own = shape_of(schedule, plan, &chosen);
    chosen.batch_order = pb_gpu_lies_along(schedule, loaded, &rows.batch, &plan->inner)
                             ? BATCH_TRAILS
                         : fits_block(schedule->indices, &own) ? BATCH_APART
                                                               : BATCH_LEADS;
    return chosen;
}

/* Gives a block's usual number of updates. */
static int64_t choose_pieces(pb_schedule *schedule, const shape *own, binning *chosen) {
    pb_index_pool *indices = schedule->indices;
    int64_t updates = pb_axes_planned(indices, &own->axes.updates);
    int64_t wanted_blocks = (int64_t)pb_gpu_of(schedule)->processors * BLOCKS_EACH;
    chosen->bucket_places = pb_axes_most(indices, &own->axes.places);
    chosen->shortest =
        pb_larger(SHORTEST_PIECE / pb_axes_most(indices, &own->axes.slice), chosen->bucket_places);
    chosen->pieces =
        pb_larger(pb_smaller(wanted_blocks / pb_axes_planned(indices, &own->axes.batch),
                             pb_axes_most(indices, &own->axes.updates) / chosen->shortest),
                  1);
    return chosen->pieces > 1 ? pb_larger(updates / chosen->pieces, chosen->shortest) : updates;
}

/* The same; or 0 if there are too many places. */
static int64_t choose_buckets(pb_schedule *schedule, const shape *own, binning *chosen) {
    pb_index_pool *indices = schedule->indices;
    const pb_gpu *gpu = pb_gpu_of(schedule);
    int64_t updates = pb_axes_planned(indices, &own->axes.updates);
    int64_t places = pb_axes_planned(indices, &own->axes.places);
    int64_t wanted_blocks = (int64_t)gpu->processors * BLOCKS_EACH;
    chosen->bucket_places = 1;
    while (2 * chosen->bucket_places * place_bytes(indices, own) <= BIN_BYTES &&
           (places / chosen->bucket_places > wanted_blocks ||
            most_buckets(indices, own, chosen) > MOST_BUCKETS)) {
        chosen->bucket_places *= 2;
    }
    if (most_buckets(indices, own, chosen) > MOST_BUCKETS) {
        return 0;
    }

    /* Large tiles have longer runs, but each processor should have one. */
    chosen->tile_items = MOST_TILE_ITEMS;
    while (chosen->tile_items > 1 &&
           (updates / tile_of(chosen) < gpu->processors / 2 ||
            partition_bytes(schedule, own, chosen) > gpu->block_shared_bytes)) {
        chosen->tile_items /= 2;
    }
    bool has_packs = own->replaces || own->axes.slice.extents.rank == 0;
    while (has_packs && chosen->pack < LARGEST_PACK &&
           most_buckets(indices, own, chosen) * chosen->pack * SHORTEST_RUN <= tile_of(chosen)) {
        chosen->pack *= 2;
    }
    while (chosen->pack > 1 && partition_bytes(schedule, own, chosen) > gpu->block_shared_bytes) {
        chosen->pack /= 2;
    }

    int64_t buckets = pb_ceiling_divide(places, chosen->bucket_places);
    /* Where the buckets fill the GPU, only those with twice their share are cut. */
    int64_t pieces =
        buckets > gpu->processors / 2 ? pb_smaller(buckets, wanted_blocks) : wanted_blocks;
    chosen->shortest = SHORTEST_PIECE / pb_axes_most(indices, &own->axes.slice);
    chosen->pieces = pb_larger(
        pb_smaller(pieces, pb_axes_most(indices, &own->axes.updates) / chosen->shortest), 1);
    return pb_ceiling_divide(updates, buckets);
}

/* A group of threads takes a bucket in a round or two, if it can. */
static void choose_threads(pb_schedule *schedule, const shape *own, int64_t updates,
                           binning *chosen) {
    pb_index_pool *indices = schedule->indices;
    int64_t points = pb_larger(updates * pb_axes_most(indices, &own->axes.slice) / chosen->lanes,
                               cells_of(indices, own, chosen));
    int64_t registers =
        chosen->lanes * pb_ceiling_divide((int64_t)pb_type_size(own->element), word);
    int64_t most_items = pb_larger(pb_smaller(LOADED_REGISTERS / registers, MOST_IN_FLIGHT), 1);
    bool has_groups = !chosen->tile_items && chosen->pieces == 1;
    int64_t group = has_groups ? SMALLEST_GROUP : PB_GPU_SMALL_BLOCK;
    while (group < LARGEST_BLOCK && group * most_items < 2 * points) {
        group *= 2;
    }
    chosen->threads = has_groups ? pb_larger(group, GROUPED_BLOCK) : group;
    chosen->groups = chosen->threads / group;
    chosen->items =
        pb_round_up(pb_smaller(pb_ceiling_divide(points, group), most_items), chosen->pack);
}

static bool suits(pb_index_pool *indices, const pb_plan *plan, const shape *own) {
    int64_t slice = pb_axes_most(indices, &own->axes.slice);
    int64_t places = pb_axes_planned(indices, &own->axes.places);
    bool adds = plan->reductions.items[0].combiner == PB_ADD &&
                (own->element == PB_F32 || pb_type_is(own->element, PB_INTEGER));
    bool is_sparse =
        places / PLACES_PER_UPDATE > pb_axes_planned(indices, &own->axes.updates) &&
        (own->replaces || places > FEWEST_SPARSE / pb_axes_planned(indices, &plan->rows));
    bool is_empty = slice == 0 || pb_axes_most(indices, &own->axes.places) == 0;
    return (adds || own->replaces) && !is_sparse && !is_empty && slice <= WIDEST_SLICE &&
           pb_axes_size(indices, &own->axes.slice) == pb_index_constant(indices, slice) &&
           pb_axes_most(indices, &own->axes.updates) <= MOST_UPDATES;
}

bool pb_gpu_offer_bins(pb_candidates *list, const pb_plan *plan) {
    pb_schedule *schedule = list->schedule;
    binning chosen = arrange(schedule, plan);
    shape own = shape_of(schedule, plan, &chosen);
    if (!suits(schedule->indices, plan, &own)) {
        return false;
    }
    int64_t updates = fits_block(schedule->indices, &own) ? choose_pieces(schedule, &own, &chosen)
                                                          : choose_buckets(schedule, &own, &chosen);
    if (updates == 0) {
        return false;
    }
    chosen.lanes = pb_gpu_lanes(schedule, plan, &own.axes.slice);
    choose_threads(schedule, &own, updates, &chosen);

    /* Blocks that start early crowd on the processors that are free first. With one wave, those
     * then take longest. */
    const pb_gpu *gpu = pb_gpu_of(schedule);
    int64_t blocks = pb_axes_planned(schedule->indices, &own.axes.batch) *
                     pb_axes_planned(schedule->indices, &own.axes.updates) / updates;
    if (gpu->starts_early && chosen.threads == LARGEST_BLOCK &&
        blocks <= (int64_t)gpu->processors * BLOCKS_EACH) {
        chosen.resident = BLOCKS_EACH;
    }
    return pb_offer(list, &method, plan, &chosen, 0);
}
