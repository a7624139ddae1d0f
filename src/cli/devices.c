/* pb devices: lists the devices, and the reason for each kind that cannot be used. */
#include "arguments.h"
#include "description.h"
#include "table.h"

void devices_command(const arguments *call) {
    char *text = NULL;
    require(pb_devices_describe(&text));
    if (flag_value(call, "--json")) {
        print_lines(keep(text));
        return;
    }
    table *rows = new_table("ll");
    const cJSON *devices = parse_description(text);
    const cJSON *device = NULL;
    cJSON_ArrayForEach(device, devices) {
        const char *reason = json_string(device, "unavailable");
        add_row(rows, json_string(device, "name"),
                *reason ? format_text("unavailable: %s", reason)
                        : json_string(device, "description"));
    }
    print_table(rows);
}
