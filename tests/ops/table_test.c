/* Facts that hold for every row of the op table. */
#include <ctype.h>
#include <string.h>

#include "ops/cases.h"
#include "ops/ops.h"
#include "platform/file.h"
#include "support/random.h"

TEST(a_name_is_its_onnx_name_in_snake_case) {
    for (int32_t i = 0; i < pb_op_count; i++) {
        const pb_op_info *op = &pb_op_infos[i];
        const char *theirs = op->onnx_name;
        assert_ptr_equal(pb_op_find(op->name), op);
        if (!*theirs) {
            continue;
        }
        for (const char *ours = op->name; *ours; ours++) {
            if (*ours != '_') {
                assert_int_equal(*ours, tolower((unsigned char)*theirs++));
            }
        }
        assert_int_equal(*theirs, '\0');
        assert_ptr_equal(pb_op_find_onnx(op->onnx_name), op);
    }
}

TEST(a_helper_takes_attributes_exactly_if_its_op_has_some) {
    static const char *const forms[] = {
#define X(form, name, onnx_name, inputs, results, attributes, summary) #form,
        PB_OPS(X)
#undef X
    };
    for (int32_t i = 0; i < pb_op_count; i++) {
        const pb_op_info *op = &pb_op_infos[i];
        assert_int_equal(strstr(forms[i], "LIST") != NULL, pb_op_takes_list(op));
        if (strcmp(forms[i], "SEVERAL") == 0) {
            assert_true(pb_op_result_limit(op) > 1);
        } else {
            assert_int_equal(strstr(forms[i], "TUNED") != NULL, *op->attributes != '\0');
        }
    }
}

/* The list has each op, and nothing else, in backquotes. */
ARENA_TEST(the_manual_lists_exactly_the_ops) {
    pb_bytes page = pb_file_map(arena, PB_SOURCE_DIR "/docs/ops.md", NULL);
    const char *text = pb_format(arena, "%.*s", (int)page.size, (const char *)page.data);
    const char *start = strstr(text, "## The ops");
    assert_non_null(start);
    const char *list = pb_format(arena, "%.*s", (int)(strstr(start + 1, "\n## ") - start), start);
    int32_t quotes = 0;
    for (const char *quote = strchr(list, '`'); quote; quote = strchr(quote + 1, '`')) {
        quotes++;
    }
    for (int32_t i = 0; i < pb_op_count; i++) {
        if (!strstr(list, pb_format(arena, "`%s`", pb_op_infos[i].name))) {
            fail_msg("docs/ops.md lacks %s", pb_op_infos[i].name);
        }
    }
    assert_int_equal(quotes, 2 * pb_op_count);
}

/* ---- Random calls, nearly all of them wrong ---- */

static const char *random_tensor(pb_arena *arena, uint64_t *seed, const char *type, int32_t rank) {
    pb_text text = {.arena = arena};
    pb_print(&text, "%s%s[", random_one_in(seed, 3) ? "const " : "", type);
    int32_t count = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        int32_t size = random_one_in(seed, 2) ? 2 : random_between(seed, 0, 4);
        pb_print(&text, "%d,", size);
        count *= size;
    }
    pb_print(&text, "]");
    for (int32_t i = 0; i < count; i++) {
        pb_print(&text, " %d", random_between(seed, -2, 3));
    }
    return pb_text_string(&text);
}

static const char *random_inputs(pb_arena *arena, uint64_t *seed, const pb_op_info *op) {
    static const char *const types[] = {"f32", "f32", "f32", "f32", "f16",
                                        "i64", "i64", "u8",  "bool"};
    const char *usual_type = types[random_between(seed, 0, PB_COUNT(types) - 1)];
    int32_t usual_rank = random_between(seed, 0, 4);
    int32_t most = pb_op_takes_list(op) ? random_between(seed, 1, 3) : INT32_MAX;
    pb_text text = {.arena = arena};
    pb_op_input input;
    for (int32_t i = 0; i < most && pb_op_input_at(op, i, &input); i++) {
        const char *type = input.known ? "i64" : usual_type;
        int32_t rank = input.known ? 1 : usual_rank;
        type = random_one_in(seed, 4) ? types[random_between(seed, 0, PB_COUNT(types) - 1)] : type;
        rank = random_one_in(seed, 4) ? random_between(seed, 0, 3) : rank;
        bool absent = input.optional && random_one_in(seed, 2);
        pb_print(&text, "%s%s", i > 0 ? ";" : "",
                 absent ? "_" : random_tensor(arena, seed, type, rank));
    }
    return pb_text_string(&text);
}

static const char *random_value(pb_arena *arena, uint64_t *seed, const char *declaration) {
    static const char *const values[] = {"0", "1",   "1",   "2",       "-1",
                                         "3", "1,1", "2,1", "1,0,2,1", "0.5",
                                         "",  "f16", "i32", "ij,j",    "2147483647"};
    if (!strchr(declaration, '|')) {
        return values[random_between(seed, 0, PB_COUNT(values) - 1)];
    }
    const char *choice = strchr(declaration, '=') + 1;
    while (strchr(choice, '|') && !random_one_in(seed, 3)) {
        choice = strchr(choice, '|') + 1;
    }
    return pb_format(arena, "%.*s", (int)strcspn(choice, "|"), choice);
}

static const char *random_attributes(pb_arena *arena, uint64_t *seed, const pb_op_info *op) {
    pb_text text = {.arena = arena};
    for (const char *entry = op->attributes; *entry; entry += strspn(entry, " ")) {
        const char *declaration = pb_format(arena, "%.*s", (int)strcspn(entry, " "), entry);
        if (strchr(declaration, '!') || random_one_in(seed, 4)) {
            pb_print(&text, "%.*s=%s ", (int)strcspn(entry, "!= "), entry,
                     random_value(arena, seed, declaration));
        }
        entry += strlen(declaration);
    }
    return pb_text_string(&text);
}

/* Each must be built and run, or be refused. None may crash, or break an invariant. */
ARENA_TEST(no_call_is_an_internal_error) {
    uint64_t seed = 1;
    for (int32_t i = 0; i < pb_op_count * sample_size(100, 1000); i++) {
        const pb_op_info *op = &pb_op_infos[i % pb_op_count];
        const char *attributes = random_attributes(arena, &seed, op);
        const char *inputs = random_inputs(arena, &seed, op);
        pb_error *error = op_failure(op->name, attributes, inputs);
        if (pb_error_code(error) == PB_INTERNAL) {
            fail_msg("%s %s of %s: %s", op->name, attributes, inputs, pb_error_message(error));
        }
        pb_error_free(error);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_its_onnx_name_in_snake_case),
        cmocka_unit_test(a_helper_takes_attributes_exactly_if_its_op_has_some),
        cmocka_unit_test(the_manual_lists_exactly_the_ops),
        cmocka_unit_test(no_call_is_an_internal_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
