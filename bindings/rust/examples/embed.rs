//! usage: embed MINILM.pbart [TARGET]
//!
//! Builds and runs a small graph. Then runs MiniLM on four tokens, and prints a hash of the bits.

use pb::{Graph, Input, Options, Program, Type};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let words: Vec<String> = std::env::args().collect();
    let path = words.get(1).ok_or("usage: embed MINILM.pbart [TARGET]")?;

    let graph = Graph::new();
    let x = graph.input("x", Type::F32, &[1.into(), 3.into()]);
    let w = graph.weight("w", Input::new(&[1f32, -1., 2., 0., 3., 1.], &[3, 2]));
    graph.output("y", graph.relu(graph.matmul(x, w)));
    let target = Options::new().with("target", words.get(2).map_or("cpu", String::as_str));
    let mut context = graph.compile(&target)?.context(&Options::new())?;
    let y = context.run(0, &[Input::new(&[1f32, 2., 3.], &[1, 3])])?.remove(0);
    println!("{} {} {}", context.device(), y.as_slice::<f32>()?[0], y.as_slice::<f32>()?[1]);

    // SAFETY: whoever runs this vouches for the artifact.
    let minilm = unsafe { Program::load(path, &Options::new())? };
    let tokens: [[i64; 4]; 3] = [[101, 7592, 2088, 102], [1; 4], [0; 4]];
    let inputs: Vec<_> = tokens.iter().map(|row| Input::new(row, &[1, 4])).collect();
    let states = minilm.context(&Options::new())?.run(0, &inputs)?.remove(0);
    let bits = states.as_slice::<f32>()?.iter().map(|x| x.to_bits());
    println!("{:08x}", bits.fold(0u32, |hash, x| hash.wrapping_mul(31).wrapping_add(x)));
    Ok(())
}
