/* Contraction plans for hopper_contract.cu. The skeleton's columns are whichever of the plan's rows
 * and columns the stores run along, so its left operand may be the plan's right one. */
#include <math.h>

#include "base/integer.h"
#include "cuda/compile/hopper_kernel.h"
#include "cuda/compile/hopper_tiling.h"
#include "gpu/compile/product.h"
#include "gpu/compile/ranking.h"

static bool uses_any(pb_gpu_writer *writer, pb_term term, const pb_axes *axes) {
    bool uses = false;
    for (int32_t axis = 0; axis < axes->variables.rank; axis++) {
        uses |= pb_term_uses(writer->terms, term, axes->variables.at[axis]);
    }
    return uses;
}

static double size_of(pb_gpu_writer *writer, pb_term term) {
    return (double)pb_type_size(pb_term_at(writer->terms, term)->type);
}

static void study_hook(pb_gpu_writer *writer, pb_hopper_problem *problem) {
    pb_term_vector values = {0};
    PB_EACH (store, writer->plan->stores) {
        PB_PUSH(writer->arena, values, store->value);
        problem->result_bytes += size_of(writer, store->value);
    }
    pb_term_vector all = pb_term_closure(writer->terms, values.items, values.count);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(writer->terms, *term);
        problem->instructions += node->kind == PB_TERM_OP ? pb_scalar_infos[node->op].cost : 0;
    }
    pb_term_vector loads = pb_gpu_sure_loads(writer, (pb_term_vector){0}, writer->plan->stores);
    PB_EACH (load, loads) {
        int32_t registers =
            (int32_t)(PB_HOPPER_RUN * pb_gpu_load_registers(writer, (pb_term_vector){load, 1}));
        if (uses_any(writer, *load, problem->left.free)) {
            problem->row_registers += registers;
            problem->result_bytes += size_of(writer, *load);
        } else {
            problem->column_registers += registers;
        }
    }
}

/* A window reads its tensor many times over, but only once from memory. */
static double operand_bytes(pb_gpu_writer *writer, const pb_hopper_operand *operand) {
    double elements = (double)pb_gpu_typical_size(writer, &writer->plan->batch) *
                      (double)pb_gpu_typical_size(writer, operand->free) *
                      (double)pb_gpu_typical_size(writer, operand->sum);
    if (!operand->is_packed) {
        pb_index size = writer->emitter->schedule->storages.items[operand->storage].size;
        elements = fmin(elements, (double)pb_index_typical(writer->indices, size));
    }
    return elements * sizeof(uint16_t);
}

/* Weights are packed, so their own order need not keep axes apart: without it, the columns and
 * channels of an image's patches are one run. All that is kept of their terms is the batch. */
static const pb_plan *without_weights_order(pb_gpu_writer *writer) {
    pb_plan *plan = pb_duplicate(writer->arena, writer->plan, 1, sizeof *plan);
    pb_index zero = pb_index_constant(writer->indices, 0);
    for (int32_t i = 0; i < 2; i++) {
        pb_operand *operand = &plan->operands[i];
        pb_axes own = pb_gpu_join_axes(writer, &plan->inner, i == 0 ? &plan->rows : &plan->columns);
        for (int32_t axis = 0; operand->constant != PB_NONE && axis < own.variables.rank; axis++) {
            operand->term =
                pb_term_substitute(writer->terms, operand->term, &own.variables.at[axis], &zero, 1);
        }
    }
    pb_plan_normalize(writer->terms, plan);
    return plan;
}

static bool study(pb_gpu_writer *writer, pb_hopper_problem *problem) {
    pb_index_pool *indices = writer->indices;
    const pb_plan *plan = writer->plan;
    const pb_axes *sum = &plan->inner;
    int32_t left = pb_gpu_runs_along(writer, plan->stores.items[0].offset, &plan->rows);
    const pb_axes *sides[] = {&plan->rows, &plan->columns};
    *problem = (pb_hopper_problem){writer->gpu};
    if (sum->extents.rank == 0 || pb_index_at(indices, pb_axes_size(indices, sum))->low < 1 ||
        !pb_hopper_study_operand(writer, left, sides[left], sum, &problem->left) ||
        !pb_hopper_study_operand(writer, !left, sides[!left], sum, &problem->right)) {
        return false;
    }
    /* The instruction transposes only what is truly of 16 bits. */
    if (pb_gpu_is_packed_dot(writer) && (problem->left.layout == PB_HOPPER_ALONG_FREE ||
                                         problem->right.layout == PB_HOPPER_ALONG_FREE)) {
        return false;
    }

    pb_index steps = pb_hopper_steps(writer, sum, PB_HOPPER_LINE);
    int64_t run = pb_index_at(indices, sum->extents.at[sum->extents.rank - 1])->high;
    problem->batch = pb_larger(1, pb_gpu_typical_size(writer, &plan->batch));
    problem->rows = pb_larger(1, pb_gpu_typical_size(writer, problem->left.free));
    problem->columns = pb_larger(1, pb_gpu_typical_size(writer, problem->right.free));
    problem->steps = pb_index_typical(indices, steps);
    problem->fewest_steps = pb_index_at(indices, steps)->low;
    problem->most_steps = pb_index_at(indices, steps)->high;
    problem->slices = (int32_t)pb_ceiling_divide(pb_smaller(run, PB_HOPPER_LINE), PB_HOPPER_SLICE);
    study_hook(writer, problem);
    problem->memory_bytes = operand_bytes(writer, &problem->left) +
                            operand_bytes(writer, &problem->right) +
                            (double)problem->batch * (double)problem->rows *
                                (double)problem->columns * problem->result_bytes;
    return true;
}

/* Defines the jobs, and gives the blocks that do them. */
static pb_index write_jobs(pb_gpu_writer *writer, const pb_hopper_problem *problem,
                           const pb_hopper_tiling *tiling) {
    pb_index_pool *indices = writer->indices;
    pb_kernel *kernel = writer->kernel;
    int64_t height = (int64_t)tiling->rows * tiling->down;
    int64_t width = (int64_t)tiling->columns * tiling->across;
    pb_index row_jobs = pb_gpu_cover(writer, pb_axes_size(indices, problem->left.free), height);
    pb_index column_jobs = pb_gpu_cover(writer, pb_axes_size(indices, problem->right.free), width);
    pb_index jobs = pb_index_mul(indices, pb_axes_size(indices, &writer->plan->batch),
                                 pb_index_mul(indices, row_jobs, column_jobs));
    int64_t clusters = pb_hopper_resident_clusters(writer->gpu, tiling);
    pb_kernel_size(kernel, "ROW_JOBS", row_jobs);
    pb_kernel_size(kernel, "COLUMN_JOBS", column_jobs);
    pb_kernel_size(kernel, "JOBS", jobs);
    pb_kernel_reach(kernel, pb_index_plus(indices, jobs, tiling->teams * clusters));

    /* The jobs that run together then cover about a square. */
    int64_t strip = 1;
    while (2 * strip * strip * height < clusters * width) {
        strip *= 2;
    }
    pb_kernel_constant(kernel, "STRIP_JOBS", strip);
    pb_kernel_reach(kernel, pb_index_times(indices, column_jobs, strip));

    /* A block that shares a sum has one inbox, and so does one job. */
    pb_index started = tiling->splits > 1
                           ? jobs
                           : pb_index_min(indices, jobs, pb_index_constant(indices, clusters));
    return pb_index_times(indices, started, pb_hopper_cluster_size(tiling));
}

static void write_contraction(pb_gpu_writer *writer, const pb_hopper_problem *problem,
                              const pb_hopper_tiling *tiling) {
    pb_gpu_begin(writer);
    pb_kernel *kernel = writer->kernel;
    bool is_permuted = problem->right.is_packed;
    pb_hopper_write_operand(writer, "left", "LEFT", &problem->left,
                            (pb_hopper_cut){tiling->rows, PB_HOPPER_LINE, tiling->across});
    pb_hopper_write_operand(
        writer, "right", "RIGHT", &problem->right,
        (pb_hopper_cut){tiling->columns, PB_HOPPER_LINE, tiling->down, is_permuted});
    pb_hopper_write_stores(writer, problem->left.free, (int64_t)tiling->rows * tiling->down,
                           problem->right.free, (int64_t)tiling->columns * tiling->across, 0);
    pb_index blocks = write_jobs(writer, problem, tiling);

    pb_index steps = pb_hopper_steps(writer, &writer->plan->inner, PB_HOPPER_LINE);
    pb_kernel_size(kernel, "STEPS", steps);
    pb_kernel_reach(
        kernel, pb_index_times(writer->indices, steps, (int64_t)tiling->splits * tiling->teams));
    pb_gpu_define_format(writer, problem->left.number);
    pb_kernel_constant(kernel, "SLICES", problem->slices);
    pb_kernel_constant(kernel, "RIGHT_IS_PERMUTED", is_permuted);
    pb_kernel_constant(kernel, "TILE_ROWS", tiling->rows);
    pb_kernel_constant(kernel, "TILE_COLUMNS", tiling->columns);
    pb_kernel_constant(kernel, "TEAMS", tiling->teams);
    pb_kernel_constant(kernel, "DOWN", tiling->down);
    pb_kernel_constant(kernel, "ACROSS", tiling->across);
    pb_kernel_constant(kernel, "SPLITS", tiling->splits);
    pb_kernel_constant(kernel, "STAGES", tiling->stages);
    pb_kernel_constant(kernel, "AHEAD", tiling->ahead);
    pb_kernel_constant(kernel, "FETCH_PACE", tiling->fetch_pace);

    int32_t cluster = pb_hopper_cluster_size(tiling);
    int32_t threads = pb_hopper_write_roles(writer, tiling->consumers, tiling->resident,
                                            tiling->consumer_registers);
    pb_gpu_finish(writer, "cuda/kernels/hopper_contract.cu", blocks,
                  (pb_kernel_traits){threads, cluster > 1 ? cluster : 0, tiling->shared_bytes});
}

/* The plan for the portable skeleton, which reads this one's packing where weights are shared. */
static const pb_plan *portable_plan(pb_gpu_writer *writer, const pb_plan *original,
                                    const pb_hopper_problem *problem) {
    if (!problem->right.is_packed || !pb_gpu_shares_weights(writer, problem->left.free)) {
        return original;
    }
    pb_plan *plan = pb_duplicate(writer->arena, writer->plan, 1, sizeof *plan);
    pb_operand *right = &plan->operands[problem->right.number];
    *right =
        (pb_operand){pb_hopper_packed_element(writer, &problem->right), PB_NONE, right->format};
    return plan;
}

/* The tiling of the emitter's rank among this skeleton's and the portable one's. If it is one of
 * those this gives NULL, and leaves the emitter with its rank among them. */
static const pb_hopper_tiling *choose(pb_gpu_writer *writer, const pb_plan *rival,
                                      const pb_hopper_problem *problem) {
    pb_emitter *emitter = writer->emitter;
    pb_gpu_ranking ranking = {writer->arena, emitter->rank};
    pb_hopper_tilings tilings = pb_hopper_list_tilings(writer->arena, problem);
    PB_EACH (t, tilings) {
        pb_gpu_offer(&ranking,
                     (pb_gpu_way){t->cycles, {t->rows, t->columns, t->teams}, t, sizeof *t});
    }

    /* A tiling of no rows stands for the portable one whose rank is its columns. */
    for (emitter->rank = 0; emitter->rank <= ranking.rank; emitter->rank++) {
        pb_hopper_tiling portable = {0, emitter->rank};
        double cycles = pb_gpu_contract_cycles(emitter, rival);
        pb_gpu_offer(&ranking,
                     (pb_gpu_way){cycles > 0 ? pb_hopper_with_traffic(problem, cycles) : 0,
                                  {0, emitter->rank},
                                  &portable,
                                  sizeof portable});
    }
    const pb_hopper_tiling *chosen = pb_gpu_ranked(&ranking);
    emitter->rank = chosen->rows > 0 ? ranking.rank : chosen->columns;
    return chosen->rows > 0 ? chosen : NULL;
}

bool pb_hopper_contract(pb_gpu_writer *writer) {
    const pb_plan *original = writer->plan;
    writer->plan = without_weights_order(writer);
    pb_hopper_problem problem;
    if (!study(writer, &problem)) {
        return false;
    }
    const pb_plan *rival = portable_plan(writer, original, &problem);
    const pb_hopper_tiling *tiling = choose(writer, rival, &problem);
    if (tiling) {
        write_contraction(writer, &problem, tiling);
    } else {
        pb_gpu_contract(writer->emitter, rival);
    }
    return true;
}
