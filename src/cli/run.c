/* pb run: runs an artifact once, and writes each output to a file named for its number, since a
 * tensor's own name need not be a valid file name. */
#include "npy.h"
#include "session.h"
#include "table.h"

void run_command(const arguments *call) {
    session s = open_session(call, ARE_REFUSED);
    require(pb_run(s.context, s.entry, s.inputs, s.input_count, s.outputs, s.output_count));

    const char *folder = flag_value(call, "--output-dir");
    make_folder(folder);
    table *written = new_table("llll");
    for (size_t i = 0; i < s.output_count; i++) {
        tensor value = session_tensor(&s, PB_OUTPUT, i);
        value.data = s.outputs[i].data;
        const char *path =
            format_text("%s%s%zu.npy", folder, has_suffix(folder, "/") ? "" : "/", i);
        write_npy(path, &value);
        add_row(written, path, pb_tensor_name(s.program, s.entry, PB_OUTPUT, (int32_t)i),
                pb_type_name(value.type), shape_text(&value));
    }
    print_table(written);
}
