/* The methods of the skeletons in kernels/sort. */
#include "codegen/sort.h"

#include "base/integer.h"
#include "cpu/compile/emit.h"
#include "cpu/compile/machine.h"
#include "cpu/compile/selectors.h"

enum {
    /* Each task has room of its own to work in, so there are only enough to share well. */
    MOST_TASKS = 32,
    SMALLEST_TASK_ELEMENTS = 256,

    /* Of a row that threads share: a shorter piece is done before a launch has reached them. */
    SHORTEST_PIECE = 1 << 14,
    RADIX = 256,

    LONGEST_UNSELECTED = 64, /* such a row is ranked sooner than it is narrowed and then ranked */
    GROUP = 64,              /* keys that a selection tests at once; any vector's lanes divide it */
    SPARE_ROOM = 3 * GROUP,  /* in a full list: for one more group, a row's tail, and padding */
    ROOM_RATIO = 3,          /* of a selection's list to what it keeps, so that narrowing pays */
    LEAST_THINNING = 64,     /* of a piece in a tournament, so that most keys fail its limit */
};

/* ---- Emitting ---- */

/* Begins a kernel that includes kernels/sort/keys.h. */
static pb_sort begin_with_vectors(pb_kernel *kernel) {
    pb_sort sort = pb_sort_of(kernel->schedule, kernel->plan);
    pb_cpu_begin(kernel, pb_cpu_lanes_of(kernel->schedule->target, sort.key_type));
    pb_hook load = {.name = "load_keys", .result = sort.key};
    pb_hook_axes(kernel, &load, &kernel->plan->rows);
    pb_cpu_lane_hook(kernel, load, &kernel->plan->inner, PB_NO_TERM);
    return pb_kernel_sort(kernel);
}

/* Defines and gives the number of tasks that share this many rows, or pieces of rows. */
static pb_index define_tasks(pb_kernel *kernel, const pb_sort *sort, pb_index items) {
    pb_index_pool *indices = kernel->indices;
    pb_index elements = pb_index_mul(indices, sort->rows, sort->length);
    pb_index tasks = pb_index_min(indices, items,
                                  pb_index_ceiling_div(indices, elements, SMALLEST_TASK_ELEMENTS));
    tasks = pb_index_min(indices, tasks, pb_index_constant(indices, MOST_TASKS));
    pb_kernel_size(kernel, "TASKS", tasks);
    return tasks;
}

static void give_room(pb_kernel *kernel, const char *name, pb_type type, pb_index size) {
    pb_kernel_pointer(kernel, name, pb_storage_temporary(kernel->schedule, type, size), PB_WRITES);
}

static void emit_rows(pb_kernel *kernel, const void *settings) {
    (void)settings;
    pb_index_pool *indices = kernel->indices;
    pb_sort sort = begin_with_vectors(kernel);
    pb_index tasks = define_tasks(kernel, &sort, sort.rows);
    pb_index room =
        pb_index_times(indices, pb_index_ceiling_div(indices, sort.length, GROUP), GROUP);
    pb_index all = pb_index_times(indices, pb_index_mul(indices, tasks, room), 2);
    pb_kernel_size(kernel, "ROOM", room);
    give_room(kernel, "keys", sort.key_type, all);
    give_room(kernel, "origins", sort.position_type,
              sort.has_positions ? all : pb_index_constant(indices, 1));
    pb_cpu_finish(kernel, "cpu/kernels/sort/rows.c", tasks, 0);
}

static const pb_method rows_method = {"sort-rows", .emit = emit_rows};

/* The last two are of one launch. */
PB_SETTINGS(radix_settings, pieces, digit, is_counting);

static void emit_pass(pb_kernel *kernel, const void *settings) {
    const radix_settings *chosen = settings;
    pb_cpu_begin(kernel, pb_cpu_machine_of(kernel->schedule->target)->width);
    pb_sort sort = pb_kernel_sort(kernel);
    pb_kernel_constant(kernel, "PIECES", chosen->pieces);
    pb_kernel_constant(kernel, "DIGIT", chosen->digit);
    pb_kernel_constant(kernel, "IS_COUNTING", chosen->is_counting);
    pb_kernel_pointer(kernel, "counts", kernel->plan->storages.items[0],
                      chosen->is_counting ? PB_WRITES : PB_READS);
    pb_cpu_finish(kernel, "cpu/kernels/sort/radix.c",
                  pb_index_times(kernel->indices, sort.rows, chosen->pieces), 0);
}

static const pb_method radix_method;

static void expand_radix(pb_selection *selection, const pb_plan *plan, const void *settings) {
    pb_schedule *schedule = selection->schedule;
    int64_t pieces = ((const radix_settings *)settings)->pieces;
    pb_sort sort = pb_sort_of(schedule, plan);
    pb_plan rest = *plan;
    pb_sort_store_keys(selection, &rest);
    pb_index counts = pb_index_times(schedule->indices, sort.rows, pieces * RADIX);
    PB_PUSH(schedule->arena, rest.storages,
            pb_storage_temporary(schedule, sort.position_type, counts));
    for (int64_t digit = 0; digit < (int64_t)pb_type_size(sort.key_type); digit++) {
        pb_plan pass = pb_sort_digit_step(schedule, &rest, digit);
        pb_plan count = pass;
        count.stores = (pb_store_vector){0};
        pb_add_launch(selection, &radix_method, &count, &(radix_settings){pieces, digit, true});
        pb_add_launch(selection, &radix_method, &pass, &(radix_settings){pieces, digit, false});
    }
}

static const pb_method radix_method = {"radix-sort", PB_WITH_SETTINGS(radix_settings), 0,
                                       expand_radix, emit_pass};

/* With a `piece` of 0, rows stay whole. */
PB_SETTINGS(selection_settings, is_from_last, piece);

static void emit_selection(pb_kernel *kernel, const void *settings) {
    const selection_settings *chosen = settings;
    pb_index_pool *indices = kernel->indices;
    pb_sort sort = begin_with_vectors(kernel);
    pb_index piece = chosen->piece ? pb_index_constant(indices, chosen->piece) : sort.length;
    pb_index pieces = chosen->piece ? pb_index_ceiling_div(indices, sort.length, chosen->piece)
                                    : pb_index_constant(indices, 1);
    pb_index tasks = define_tasks(kernel, &sort, pb_index_mul(indices, sort.rows, pieces));
    pb_index wanted = chosen->is_from_last ? pb_index_sub(indices, sort.length, sort.first)
                                           : pb_index_add(indices, sort.first, sort.count);
    pb_index room = pb_index_plus(indices, pb_index_times(indices, wanted, ROOM_RATIO), GROUP);
    room = pb_index_plus(indices, pb_index_min(indices, room, piece), SPARE_ROOM);
    pb_kernel_size(kernel, "PIECE", piece);
    pb_kernel_size(kernel, "PIECES", pieces);
    pb_kernel_size(kernel, "ROOM", room);
    pb_kernel_constant(kernel, "SPARE_ROOM", SPARE_ROOM);
    pb_kernel_constant(kernel, "GROUP", GROUP);
    pb_kernel_constant(kernel, "IS_FROM_LAST", chosen->is_from_last);
    pb_index all = pb_index_mul(indices, tasks, room);
    give_room(kernel, "keys", pb_type_bits(sort.key_type) == 64 ? PB_U64 : PB_U32, all);
    give_room(kernel, "places", sort.position_type, all);
    pb_cpu_finish(kernel, "cpu/kernels/sort/select.c", tasks, 0);
}

static const pb_method selection_method;

static void expand_selection(pb_selection *selection, const pb_plan *plan, const void *settings) {
    selection_settings chosen = *(const selection_settings *)settings;
    pb_plan rest = *plan;
    if (chosen.piece) {
        pb_plan round = pb_sort_tournament_step(selection->schedule, &rest, chosen.piece);
        pb_add_launch(selection, &selection_method, &round, &chosen);
    }
    chosen.piece = 0;
    pb_plan step = pb_sort_selection_step(selection->schedule, &rest);
    pb_add_launch(selection, &selection_method, &step, &chosen);
    pb_select(selection, &rest);
}

static const pb_method selection_method = {"select", PB_WITH_SETTINGS(selection_settings), 0,
                                           expand_selection, emit_selection};

/* ---- Choosing ---- */

/* How many threads should share each row. */
static int64_t choose_pieces(const pb_schedule *schedule, const pb_plan *plan, int64_t shortest) {
    int64_t cores = pb_cpu_machine_of(schedule->target)->cores;
    int64_t rows = pb_axes_planned(schedule->indices, &plan->rows);
    int64_t even = cores / pb_greatest_common_divisor(cores, rows);
    int64_t most =
        pb_smaller(pb_axes_typical(schedule->indices, &plan->inner) / shortest, MOST_TASKS);
    return rows >= 2 * cores ? 1 : pb_smaller(even, most);
}

static bool offer_selection(pb_candidates *list, const pb_plan *plan, const pb_sort *sort) {
    pb_index_pool *indices = list->schedule->indices;
    int64_t length = pb_index_typical(indices, sort->length);
    int64_t distance = pb_smaller(pb_sort_distance_from_end(indices, sort), length);
    int64_t pieces =
        choose_pieces(list->schedule, plan, pb_larger(SHORTEST_PIECE, distance * LEAST_THINNING));
    int64_t first = pb_index_typical(indices, sort->first);
    selection_settings chosen = {length - first < first + pb_index_typical(indices, sort->count)};
    if (pieces > 1) {
        chosen.piece = pb_round_up(pb_ceiling_divide(length, pieces), GROUP);
    }
    return pb_offer(list, &selection_method, plan, &chosen, 0);
}

bool pb_cpu_propose_sort(pb_candidates *list, const pb_plan *plan) {
    pb_index_pool *indices = list->schedule->indices;
    pb_sort sort = pb_sort_of(list->schedule, plan);
    int64_t length = pb_index_typical(indices, sort.length);
    if (pb_axes_most(indices, &plan->inner) > LONGEST_UNSELECTED &&
        pb_sort_is_selection(indices, &sort, pb_larger(length, 2 * LONGEST_UNSELECTED))) {
        return offer_selection(list, plan, &sort);
    }
    int64_t pieces = choose_pieces(list->schedule, plan, SHORTEST_PIECE);
    return pieces > 1 ? pb_offer(list, &radix_method, plan, &(radix_settings){pieces}, 0)
                      : pb_offer(list, &rows_method, plan, NULL, 0);
}
