#include "base/json.h"

#include "support/test.h"

ARENA_TEST(a_document_keeps_its_order_and_every_digit) {
    pb_json document = pb_json_document(arena);
    pb_json fields = pb_json_object(document, NULL);
    pb_json list = pb_json_list(fields, "list");
    pb_json_string(fields, "a \"key\"", "line\n\\");
    pb_json_integer(list, NULL, INT64_MAX);
    pb_json_integer(list, NULL, INT64_MIN + 1);
    pb_json_real(list, NULL, 0.25);
    pb_json_flag(list, NULL, true);
    pb_json_string(list, NULL, NULL);
    pb_json_object(list, NULL);
    assert_string_equal(pb_json_print(document),
                        "{\"list\":[9223372036854775807,-9223372036854775807,0.25,true,\"\",{}],"
                        "\"a \\\"key\\\"\":\"line\\n\\\\\"}");
}

ARENA_TEST(a_shared_value_comes_without_its_neighbours) {
    cJSON *parsed = cJSON_Parse("{\"a\":[1,2],\"b\":3}");
    pb_json document = pb_json_document(arena);
    pb_json_add(pb_json_object(document, NULL), "c", *parsed->child);
    assert_string_equal(pb_json_print(document), "{\"c\":[1,2]}");
    cJSON_Delete(parsed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_document_keeps_its_order_and_every_digit),
        cmocka_unit_test(a_shared_value_comes_without_its_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
