/* The number formats: what the bits of a product's operand, or of a quantised tensor, stand for.
 *
 * A format is no element type. Its codes are held in elements of one, perhaps several to a byte. */
#ifndef PB_GRAPH_NUMBER_FORMAT_H
#define PB_GRAPH_NUMBER_FORMAT_H

#include <limits.h>

#include "graph/scalar.h"

/* X(identifier, the fields of pb_format_info from `name` on). */
#define PB_NUMBER_FORMATS(X)                                                                       \
    X(F16, "f16", PB_FLOAT, 16, PB_F16, 16, 65504, .fraction_bits = 10, .is_multiplied = true)     \
    X(BF16, "bf16", PB_FLOAT, 16, PB_BF16, 16, 0x1.fep127, .fraction_bits = 7,                     \
      .is_multiplied = true)                                                                       \
    X(TF32, "tf32", PB_FLOAT, 19, PB_F32, 32, 0x1.ffcp127, .fraction_bits = 10,                    \
      .is_multiplied = true)                                                                       \
    X(I16, "i16", PB_SIGNED, 16, PB_I16, 16, 32767, .is_multiplied = true)                         \
    X(I8, "i8", PB_SIGNED, 8, PB_I8, 8, 127, .is_multiplied = true, .option = "int8", .group = 64) \
    X(U8, "u8", PB_UNSIGNED, 8, PB_U8, 8, 255, .is_multiplied = true)                              \
    X(E4M3, "e4m3", PB_FLOAT, 8, PB_I8, 8, 448, .fraction_bits = 3, .is_multiplied = true,         \
      .option = "fp8")                                                                             \
    X(I4, "i4", PB_SIGNED, 4, PB_I8, 4, 7)                                                         \
    X(U4, "u4", PB_UNSIGNED, 4, PB_U8, 4, 15, .option = "int4", .group = 32)                       \
    X(U5, "u5", PB_UNSIGNED, 5, PB_U8, 8, 31)                                                      \
    X(U6, "u6", PB_UNSIGNED, 6, PB_U8, 8, 63)

enum {
#define X(identifier, ...) PB_FORMAT_ROW_##identifier,
    PB_NUMBER_FORMATS(X)
#undef X
    PB_FORMAT_COUNT
};

/* One bit each, so that a set of formats is a mask. */
typedef enum pb_number_format {
#define X(identifier, ...) PB_FORMAT_##identifier = 1 << PB_FORMAT_ROW_##identifier,
    PB_NUMBER_FORMATS(X)
#undef X
} pb_number_format;

typedef struct pb_format_info {
    pb_number_format format;
    const char *name; /* in the text form, and in the names of kernels' product instructions */

    /* A code is an integer, or a sign, an exponent and a fraction. A signed integer of less than a
     * byte has half of its range added, which is less work to undo than two's complement. */
    pb_type_class class;
    int32_t bits;

    /* An element of `type` has a field of `stored_bits` for each of its codes, the first lowest. */
    pb_type type;
    int32_t stored_bits;

    double largest;
    int32_t fraction_bits;
    bool is_multiplied; /* some target has a product instruction for it */

    /* What the option "quantize" calls it, or NULL. With a group it offers "<option>-weights". If
     * the format is multiplied it offers "<option>", which rounds activations too. */
    const char *option;
    int32_t group; /* how many weights share a scale, unless the user says otherwise */
} pb_format_info;

extern const pb_format_info pb_format_infos[PB_FORMAT_COUNT];

const pb_format_info *pb_format_info_of(pb_number_format format);
const char *pb_format_name(pb_number_format format);

/* The format whose codes are just the elements of a type, or 0. */
pb_number_format pb_format_of_type(pb_type type);

/* Of a float format: what is added to an exponent to give its field. */
int32_t pb_format_bias(const pb_format_info *format);

/* The definition of dequantize: `operands` are a code, and a zero point and a scale of `type`. A
 * float format has no infinity or NaN; a device may take its codes past `largest` as either. */
pb_bits pb_dequantize_bits(pb_number_format format, pb_type type, const pb_bits *operands);

#endif
