/* Lays a batch out as the inputs of interface.h, and runs it. */
#include <float.h>
#include <inttypes.h>

#include "base/integer.h"
#include "generate/generator.h"

enum {
    /* The singles' lists grow by so many slots at a time, since new shapes cost a GPU time. */
    LIST_GRANULE = 32
};

/* A sequence that makes a token, from this row of the batch. */
typedef struct choice {
    pb_sequence *sequence;
    int32_t row;
} choice;

typedef PB_VECTOR(choice) choice_vector;

typedef struct layout {
    pb_generator *generator;
    pb_bytes inputs[PB_DECODER_INPUT_COUNT];
    int32_t *tokens, *lengths;
    int32_t row_count; /* so far */
    choice_vector drawing, greedy;
} layout;

/* Sets an input's shape, and gives memory for it. */
static void *shaped(layout *step, pb_decoder_input input, const int64_t *shape, size_t rank,
                    size_t element_size) {
    pb_generator *generator = step->generator;
    pb_raise_if(&generator->arena,
                pb_set_shape(generator->context, generator->step_entry, input, shape, rank));
    size_t count = (size_t)(rank == 2 ? shape[0] * shape[1] : shape[0]);
    void *memory = pb_allocate(&generator->scratch, count, element_size);
    step->inputs[input] = (pb_bytes){memory, count * element_size};
    return memory;
}

#define VECTOR_INPUT(step, input, type, count)                                                     \
    ((type *)shaped((step), (input), &(int64_t){count}, 1, sizeof(type)))

static void add_rows(layout *step, pb_sequence *sequence) {
    for (int32_t i = 0; i < sequence->taken; i++) {
        step->tokens[step->row_count] = sequence->tokens.items[sequence->cached + i];
        step->lengths[step->row_count++] = sequence->tokens.count;
    }
    if (pb_makes_token(sequence)) {
        /* A device may take a smaller temperature for 0, and divide by it. */
        bool draws = sequence->sampling.temperature >= FLT_MIN;
        choice_vector *choices = draws ? &step->drawing : &step->greedy;
        PB_PUSH(&step->generator->scratch, *choices, {sequence, step->row_count - 1});
    }
}

/* Whole pages go in a loop of fixed length, since a GPU waits for this. */
static void list_slots(const pb_sequence *sequence, int64_t count, int32_t *slots) {
    int64_t position = 0;
    for (; position + PB_PAGE_SLOTS <= count; position += PB_PAGE_SLOTS) {
        int32_t first = pb_slot_of(sequence, position);
        for (int32_t i = 0; i < PB_PAGE_SLOTS; i++) {
            slots[position + i] = first + i;
        }
    }
    for (; position < count; position++) {
        slots[position] = pb_slot_of(sequence, position);
    }
}

/* A list is padded with its own last slot: another sequence's might hold a NaN. */
static void lay_out_tokens(layout *step, const pb_batch *batch) {
    int64_t count = 0;
    int64_t width = LIST_GRANULE;
    PB_EACH (each, batch->singles) {
        count += (*each)->taken;
        width = pb_larger(width, pb_round_up((*each)->cached + (*each)->taken, LIST_GRANULE));
    }
    pb_sequence *chunk = batch->chunk;
    int64_t total = count + (chunk ? chunk->taken : 0);
    step->tokens = VECTOR_INPUT(step, PB_DECODER_TOKENS, int32_t, total);
    step->lengths = VECTOR_INPUT(step, PB_DECODER_LENGTHS, int32_t, total);

    int32_t *positions = VECTOR_INPUT(step, PB_DECODER_POSITIONS, int32_t, count);
    int32_t *slots = shaped(step, PB_DECODER_SLOTS, (int64_t[]){count, width}, 2, sizeof *slots);
    PB_EACH (each, batch->singles) {
        pb_sequence *sequence = *each;
        for (int32_t own = sequence->cached; own < sequence->cached + sequence->taken; own++) {
            *positions++ = own;
            list_slots(sequence, own + 1, slots);
            int32_t last = slots[own];
            for (int64_t position = own + 1; position < width; position++) {
                slots[position] = last;
            }
            slots += width;
        }
        add_rows(step, sequence);
    }

    int64_t chunk_end = chunk ? chunk->cached + chunk->taken : 0;
    int32_t *chunk_slots = VECTOR_INPUT(step, PB_DECODER_CHUNK_SLOTS, int32_t, chunk_end);
    if (chunk) {
        list_slots(chunk, chunk_end, chunk_slots);
        add_rows(step, chunk);
    }
}

/* Gives all the choices, in the order of the outputs. */
static choice_vector lay_out_choices(layout *step) {
    choice_vector all = step->drawing;
    float *temperature = VECTOR_INPUT(step, PB_DECODER_TEMPERATURE, float, all.count);
    int32_t *top_k = VECTOR_INPUT(step, PB_DECODER_TOP_K, int32_t, all.count);
    float *top_p = VECTOR_INPUT(step, PB_DECODER_TOP_P, float, all.count);
    uint64_t *seeds = VECTOR_INPUT(step, PB_DECODER_SEEDS, uint64_t, all.count);
    PB_EACH (each, all) {
        const pb_sampling *sampling = &each->sequence->sampling;
        *temperature++ = sampling->temperature;
        *top_k++ = sampling->top_k;
        *top_p++ = sampling->top_p;
        *seeds++ = sampling->seed;
    }
    PB_EACH (each, step->greedy) {
        PB_PUSH(&step->generator->scratch, all, *each);
    }
    int32_t *chosen = VECTOR_INPUT(step, PB_DECODER_CHOSEN, int32_t, all.count);
    PB_EACH (each, all) {
        *chosen++ = each->row;
    }
    return all;
}

static void make_room_for_logits(pb_generator *generator, int64_t rows) {
    size_t size = (size_t)(pb_larger(rows, 1) * generator->vocabulary) * sizeof(float);
    if (size > generator->logits.size) {
        pb_device_free(generator->context, generator->logits.data);
        generator->logits.size = 0;
        pb_raise_if(&generator->arena,
                    pb_device_allocate(generator->context, size, &generator->logits.data));
        generator->logits.size = size;
    }
}

static void fail_on_overflow(pb_generator *generator, pb_token *result) {
    pb_error *error = pb_error_new(PB_INVALID,
                                   "the logits of sequence %" PRId64 " are not finite; if the "
                                   "model was compiled with f16, use bf16, which has more range",
                                   result->sequence);
    pb_adopt_error(&generator->scratch, error);
    result->ending = PB_FAILED;
    result->error = error;
}

void pb_batch_run(pb_generator *generator, const pb_batch *batch) {
    layout step = {generator};
    lay_out_tokens(&step, batch);
    choice_vector choices = lay_out_choices(&step);
    make_room_for_logits(generator, choices.count);
    int32_t *next = PB_NEW(&generator->scratch, int32_t, choices.count);
    const pb_buffer outputs[] = {
        [PB_DECODER_NEXT] = {next, (size_t)choices.count * sizeof *next},
        [PB_DECODER_LOGITS] = generator->logits,
    };
    pb_raise_if(&generator->arena,
                pb_run(generator->context, generator->step_entry, step.inputs,
                       PB_DECODER_INPUT_COUNT, outputs, PB_DECODER_OUTPUT_COUNT));
    PB_EACH (each, choices) {
        pb_token *result = &each->sequence->result;
        result->id = *next++;
        if (result->id == PB_DECODER_NO_TOKEN) {
            fail_on_overflow(generator, result);
        }
    }
}
