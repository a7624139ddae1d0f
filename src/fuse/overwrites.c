/* Finds the tensors that a scatter or a loop may change where they lie: those that it is the last
 * to read.
 *
 * Any other reader must depend only on earlier groups. If it has no group of its own, a later
 * kernel might still recompute it, so it gets a deadline, by which materialisation stores it. That
 * is never dearer than copying the tensor, because a view or a concatenation that is as large as
 * the tensor is looked through: its readers count as the tensor's own. */
#include "fuse/fuse.h"

enum {
    END_OF_RUN = INT32_MAX
};

typedef struct last_read {
    int32_t position;
    pb_value overwriter; /* that reads it there, unless something else does too */
} last_read;

static int32_t position_of(const pb_grouping *grouping, pb_value value) {
    const pb_membership *member = &grouping->of[value];
    return member->group ? member->group->position : member->position;
}

/* By block: the position of its if or loop. */
static const int32_t *find_control_positions(const pb_fusion_input *input,
                                             const pb_grouping *grouping) {
    int32_t *positions = PB_NEW(input->arena, int32_t, input->graph->block_parents.count);
    PB_EACH (group, grouping->groups) {
        const pb_node *node = pb_node_at(input->graph, (*group)->root);
        for (int32_t i = 0; i < PB_COUNT(node->blocks) && node->blocks[i] != 0; i++) {
            positions[node->blocks[i]] = (*group)->position;
        }
    }
    return positions;
}

/* The position in block `outer` at which something runs that has `position` in `block`. */
static int32_t position_in(const pb_graph *graph, const pb_overwrites *found, int32_t outer,
                           int32_t block, int32_t position) {
    for (; block != outer && block != 0; block = graph->block_parents.items[block]) {
        position = found->control_positions[block];
    }
    return position;
}

static bool is_looked_through(const pb_graph *graph, pb_value user, pb_value source) {
    pb_node_kind kind = pb_node_at(graph, user)->kind;
    return kind == PB_NODE_CONCAT ||
           (kind == PB_NODE_VIEW && pb_value_size(graph, user) >= pb_value_size(graph, source));
}

static void note_read(last_read *known, last_read read) {
    if (read.position >= known->position) {
        known->overwriter = read.position > known->position ? read.overwriter : PB_NONE;
        known->position = read.position;
    }
}

static void note_reads_by(const pb_fusion_input *input, const pb_grouping *grouping,
                          const pb_overwrites *found, pb_value user, last_read *reads) {
    const pb_graph *graph = input->graph;
    const pb_node *node = pb_node_at(graph, user);
    int32_t carried = node->kind == PB_NODE_LOOP ? pb_control_result_count(node) : 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value source = node->inputs[i];
        bool overwrites = node->kind == PB_NODE_SCATTER ? i == 0 && grouping->of[user].group
                                                        : i >= 1 && i <= carried;
        last_read read = {position_of(grouping, user), overwrites ? user : PB_NONE};
        if (is_looked_through(graph, user, source) && reads[user].position > read.position) {
            read.position = reads[user].position;
            read.overwriter = node->kind == PB_NODE_VIEW ? reads[user].overwriter : PB_NONE;
        }
        int32_t block = pb_node_at(graph, source)->block;
        if (block != node->block) {
            read = (last_read){position_in(graph, found, block, node->block, read.position)};
        }
        bool only_declares = i > carried && i <= 2 * carried; /* a loop's parameters */
        if (!only_declares) {
            note_read(&reads[source], read);
        }
    }
}

/* A run may start again, or be repeated with larger outputs, until it has read its last size. So
 * each size counts as a reader of all that outlasts the run. */
static void note_sizes(const pb_fusion_input *input, const pb_grouping *grouping,
                       const pb_overwrites *found, last_read *reads) {
    const pb_graph *graph = input->graph;
    last_read last = {0};
    PB_EACH (effect, input->entry->effects) {
        const pb_node *node = pb_node_at(graph, *effect);
        if (node->kind == PB_NODE_SIZE && input->live[*effect]) {
            int32_t position = position_of(grouping, *effect);
            note_read(&last, (last_read){position_in(graph, found, 0, node->block, position)});
        }
    }
    PB_EACH (variable, graph->variables) {
        note_read(&reads[*variable], last);
    }
    PB_EACH (value, input->entry->inputs) {
        note_read(&reads[*value], last);
    }
}

pb_overwrites pb_find_overwrites(const pb_fusion_input *input, const pb_grouping *grouping) {
    pb_value *overwriters = PB_NEW(input->arena, pb_value, input->value_count);
    pb_overwrites found = {overwriters, PB_NEW(input->arena, int32_t, input->value_count),
                           find_control_positions(input, grouping)};
    last_read *reads = PB_NEW(input->arena, last_read, input->value_count);
    PB_EACH (output, input->entry->outputs) {
        reads[output->value].position = END_OF_RUN;
    }
    PB_EACH (assignment, input->entry->assignments) {
        reads[assignment->value].position = END_OF_RUN;
    }
    note_sizes(input, grouping, &found, reads);
    for (pb_value value = input->value_count - 1; value > PB_NONE; value--) {
        overwriters[value] = reads[value].overwriter;
        if (pb_is_computed_in_run(input, value)) {
            note_reads_by(input, grouping, &found, value, reads);
        }
    }
    return found;
}

/* The readers of a view get the deadline too, so that less than all of the view may be stored. */
void pb_spread_deadlines(const pb_fusion_input *input, const pb_grouping *grouping,
                         pb_overwrites *found) {
    int32_t *passed_on = found->deadlines;
    found->deadlines = PB_NEW(input->arena, int32_t, input->value_count);
    for (pb_value value = 1; value < input->value_count; value++) {
        const pb_node *node = pb_node_at(input->graph, value);
        int32_t *own = &found->deadlines[value];
        for (int32_t i = 0; pb_can_be_recomputed(node) && i < node->input_count; i++) {
            int32_t deadline = passed_on[node->inputs[i]];
            if (deadline > position_of(grouping, value) && (*own == 0 || deadline < *own) &&
                pb_node_at(input->graph, node->inputs[i])->block == node->block) {
                *own = deadline;
            }
        }
        if (node->kind == PB_NODE_VIEW || node->kind == PB_NODE_CONCAT) {
            passed_on[value] = *own;
        }
    }
}

bool pb_is_too_late(const pb_graph *graph, const pb_overwrites *found, pb_value value,
                    const pb_group *group) {
    int32_t deadline = found->deadlines[value];
    return deadline != 0 && position_in(graph, found, pb_node_at(graph, value)->block, group->block,
                                        group->position) >= deadline;
}
