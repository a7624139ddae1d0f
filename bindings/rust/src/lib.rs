//! Safe bindings to pb, a tensor compiler that fits inside another program.
//!
//! ```
//! # #[cfg(feature = "compiler")] {
//! use pb::{Graph, Input, Options, Type};
//!
//! let graph = Graph::new();
//! let x = graph.input("x", Type::F32, &[1.into(), 3.into()]);
//! let w = graph.weight("w", Input::new(&[1f32, -1., 2., 0., 3., 1.], &[3, 2]));
//! graph.output("y", graph.relu(graph.matmul(x, w) + 1.0));
//!
//! let program = graph.compile(&Options::new())?;
//! let mut context = program.context(&Options::new())?;
//! let outputs = context.run(0, &[Input::new(&[1f32, 2., 3.], &[1, 3])])?;
//! assert_eq!(outputs[0].as_slice::<f32>()?, [15., 3.]);
//! # }
//! # Ok::<(), pb::Error>(())
//! ```
//!
//! Without the default feature `compiler`, only the runtime is linked, and programs come from
//! [`Program::load`] or [`include_program!`].

#![deny(missing_docs, unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

mod context;
mod error;
mod generator;
#[cfg(feature = "compiler")]
mod graph;
mod options;
mod program;
mod raw;
mod tensor;

pub use context::{Canceller, Context};
pub use error::{Code, Error, Result};
pub use generator::{Ending, Generator, Sampling, Token};
#[cfg(feature = "compiler")]
pub use graph::{Dim, Graph, Value};
pub use options::Options;
pub use program::{Entry, Port, Program};
pub use tensor::{Bf16, Element, Input, Output, Tensor, Type, F16};
