//! The part of pb.h that the crate uses.

use std::ffi::{c_char, c_void};

pub type Handle = *mut c_void;
pub type Error = *mut c_void;
pub type Text = *const c_char;

/// Both pb_bytes and pb_buffer.
#[repr(C)]
pub struct Memory {
    pub data: *mut c_void,
    pub size: usize,
}

#[repr(C)]
pub struct Token {
    pub sequence: i64,
    pub id: i32,
    pub ending: i32,
    pub error: Error,
}

pub type TensorSetter =
    unsafe extern "C" fn(Handle, Text, i32, *const i64, usize, *const c_void, usize);

pub const INPUT: i32 = 0;
pub const OUTPUT: i32 = 1;
pub const VARIABLE: i32 = 2;

#[rustfmt::skip]
extern "C" {
    pub fn pb_error_code(error: Error) -> i32;
    pub fn pb_error_message(error: Error) -> Text;
    pub fn pb_error_free(error: Error);
    pub fn pb_string_free(string: *mut c_char);
    pub fn pb_buffer_free(buffer: Memory);
    pub fn pb_type_bits(kind: i32) -> i32;

    pub fn pb_options_create() -> Handle;
    pub fn pb_options_free(options: Handle);
    pub fn pb_options_set(options: Handle, key: Text, value: Text);
    pub fn pb_options_set_constant(options: Handle, input: Text, kind: i32, shape: *const i64, rank: usize, data: *const c_void, size: usize);
    pub fn pb_options_add_sample(options: Handle, input: Text, kind: i32, shape: *const i64, rank: usize, data: *const c_void, size: usize);
    pub fn pb_options_set_weight(options: Handle, name: Text, kind: i32, shape: *const i64, rank: usize, data: *const c_void, size: usize);

    pub fn pb_save(program: Handle, path: Text) -> Error;
    pub fn pb_save_memory(program: Handle, artifact: *mut Memory) -> Error;
    pub fn pb_load(path: Text, options: Handle, program: *mut Handle) -> Error;
    pub fn pb_load_memory(data: *const u8, size: usize, options: Handle, program: *mut Handle) -> Error;
    pub fn pb_program_bind(program: Handle, options: Handle, bound: *mut Handle) -> Error;
    pub fn pb_program_free(program: Handle);
    pub fn pb_program_describe(program: Handle, json: *mut *mut c_char) -> Error;
    pub fn pb_metadata_key(program: Handle, number: i32) -> Text;
    pub fn pb_metadata_value(program: Handle, key: Text) -> Text;
    pub fn pb_entry_count(program: Handle) -> i32;
    pub fn pb_entry_name(program: Handle, entry: i32) -> Text;
    pub fn pb_tensor_count(program: Handle, entry: i32, role: i32) -> i32;
    pub fn pb_tensor_name(program: Handle, entry: i32, role: i32, tensor: i32) -> Text;
    pub fn pb_tensor_type(program: Handle, entry: i32, role: i32, tensor: i32) -> i32;
    pub fn pb_tensor_rank(program: Handle, entry: i32, role: i32, tensor: i32) -> usize;

    pub fn pb_context_create(program: Handle, options: Handle, context: *mut Handle) -> Error;
    pub fn pb_context_free(context: Handle);
    pub fn pb_context_device(context: Handle) -> Text;
    pub fn pb_context_passed_over(context: Handle) -> Text;
    pub fn pb_set_shape(context: Handle, entry: i32, input: i32, shape: *const i64, rank: usize) -> Error;
    pub fn pb_get_shape(context: Handle, entry: i32, role: i32, tensor: i32, shape: *mut i64, rank: usize) -> Error;
    pub fn pb_get_size(context: Handle, entry: i32, role: i32, tensor: i32, size: *mut usize) -> Error;
    pub fn pb_run(context: Handle, entry: i32, inputs: *const Memory, input_count: usize, outputs: *const Memory, output_count: usize) -> Error;
    pub fn pb_cancel(context: Handle);
    pub fn pb_variable_read(context: Handle, variable: i32, data: *mut c_void, size: usize) -> Error;
    pub fn pb_variable_write(context: Handle, variable: i32, data: *const c_void, size: usize) -> Error;
    pub fn pb_variables_reset(context: Handle) -> Error;
    pub fn pb_variables_save(context: Handle, path: Text) -> Error;
    pub fn pb_variables_load(context: Handle, path: Text) -> Error;

    pub fn pb_generator_create(program: Handle, options: Handle, generator: *mut Handle) -> Error;
    pub fn pb_generator_free(generator: Handle);
    pub fn pb_generator_add(generator: Handle, prompt: *const i32, length: usize, sampling: *const crate::Sampling, sequence: *mut i64) -> Error;
    pub fn pb_generator_remove(generator: Handle, sequence: i64);
    pub fn pb_generator_count(generator: Handle) -> usize;
    pub fn pb_generator_step(generator: Handle, tokens: *mut *const Token, count: *mut usize) -> Error;
}

#[cfg(feature = "compiler")]
pub type Body = unsafe extern "C" fn(*mut c_void, Handle, *const i32, *mut i32);

#[cfg(feature = "compiler")]
#[rustfmt::skip]
extern "C" {
    pub fn pb_graph_create() -> Handle;
    pub fn pb_graph_free(graph: Handle);
    pub fn pb_graph_error(graph: Handle) -> Error;
    pub fn pb_graph_label(graph: Handle, label: Text);
    pub fn pb_graph_entry(graph: Handle, name: Text);
    pub fn pb_graph_dim(graph: Handle, name: Text, minimum: i64, typical: i64, maximum: i64) -> i64;
    pub fn pb_input(graph: Handle, name: Text, kind: i32, shape: *const i64, rank: usize) -> i32;
    pub fn pb_output(graph: Handle, name: Text, value: i32);
    pub fn pb_weight(graph: Handle, name: Text, kind: i32, shape: *const i64, rank: usize, data: *const c_void, size: usize) -> i32;
    pub fn pb_variable(graph: Handle, name: Text, kind: i32, shape: *const i64, rank: usize, data: *const c_void, size: usize) -> i32;
    pub fn pb_literal(graph: Handle, kind: i32, shape: *const i64, rank: usize, data: *const c_void, size: usize) -> i32;
    pub fn pb_scalar(graph: Handle, kind: i32, value: f64) -> i32;
    pub fn pb_dims(graph: Handle, dims: *const i64, count: usize) -> i32;
    pub fn pb_assign(graph: Handle, variable: i32, value: i32);
    pub fn pb_op(graph: Handle, name: Text, inputs: *const i32, input_count: usize, attributes: Text, results: *mut i32, result_count: usize) -> i32;
    pub fn pb_if(graph: Handle, condition: i32, then_body: Body, else_body: Body, user: *mut c_void, results: *mut i32, count: usize);
    pub fn pb_loop(graph: Handle, trip_count: i32, initial: *const i32, body: Body, user: *mut c_void, results: *mut i32, count: usize);
    pub fn pb_define_ops(graph: Handle, text: Text);
    pub fn pb_gradients(graph: Handle, result: i32, sources: *const i32, gradients: *mut i32, count: usize);
    pub fn pb_minimize(graph: Handle, loss: i32, rate: i32, variables: *const i32, count: usize, options: Handle);
    pub fn pb_value_type(graph: Handle, value: i32) -> i32;
    pub fn pb_value_rank(graph: Handle, value: i32) -> usize;
    pub fn pb_value_dim(graph: Handle, value: i32, axis: usize) -> i64;
    pub fn pb_import(graph: Handle, path: Text, options: Handle);
    pub fn pb_import_memory(graph: Handle, data: *const c_void, size: usize, options: Handle);
    pub fn pb_import_call(graph: Handle, path: Text, options: Handle, inputs: *const i32, input_count: usize, results: *mut i32, result_count: usize);
    pub fn pb_compile(graph: Handle, options: Handle, program: *mut Handle) -> Error;
}
