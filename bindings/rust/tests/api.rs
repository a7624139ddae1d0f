use pb::{Code, Context, Graph, Input, Options, Output, Program, Result, Type};

fn context_of(graph: &Graph) -> Result<Context> {
    graph.compile(&Options::new())?.context(&Options::new())
}

fn doubling() -> Result<Program> {
    let graph = Graph::new();
    let x = graph.input("x", Type::F32, &[graph.dim("n", 0, 4, 9)]);
    graph.output("y", 1.0 - -x * 2.0);
    graph.output("places", graph.non_zero(x));
    graph.compile(&Options::new())
}

#[test]
fn threads_share_a_program_and_contexts_move() -> Result<()> {
    // SAFETY: the artifact was compiled just now.
    let program = unsafe { Program::from_bytes(&doubling()?.to_bytes()?, &Options::new())? };
    let mut moved = program.context(&Options::new())?;
    let x = [0f32, 3., 0.];
    let outputs = std::thread::scope(|scope| {
        let shared =
            scope.spawn(|| program.context(&Options::new())?.run(0, &[Input::new(&x, &[3])]));
        let own = scope.spawn(move || moved.run(0, &[Input::new(&x[..0], &[0])]));
        [shared.join().unwrap(), own.join().unwrap()]
    });
    let [full, empty] = outputs.map(Result::unwrap);
    assert_eq!(full[0].as_slice::<f32>()?, [1., 7., 1.]);
    assert_eq!((full[1].shape(), full[1].as_slice::<i64>()?), (&[1, 1][..], &[1][..]));
    assert!(empty[0].as_slice::<f32>()?.is_empty());
    Ok(())
}

#[test]
fn slices_are_checked_against_the_model() -> Result<()> {
    let mut context = doubling()?.context(&Options::new())?;
    let wrong =
        [Input::new(&[1i32], &[1]), Input::new(&[1f32], &[2]), Input::new(&[1f32], &[1, 1])];
    for input in wrong {
        assert_eq!(context.run(0, &[input]).unwrap_err().code(), Code::Invalid);
    }
    let x = [Input::new(&[1f32, 2.], &[2])];
    let (mut y, mut places) = ([0f32; 2], [0i64; 2]);
    assert!(context
        .run_into(0, &x, &mut [Output::new(&mut y[..1]), Output::new(&mut places)])
        .is_err());
    assert!(context.run_into(0, &x, &mut [Output::new(&mut places), Output::new(&mut y)]).is_err());
    assert!(context.run(1, &x).is_err());
    context.run_into(0, &x, &mut [Output::new(&mut y), Output::new(&mut places)])?;
    assert_eq!(y, [3., 5.]);
    assert!(context.run(0, &x)?[0].as_slice::<bool>().is_err());
    Ok(())
}

#[test]
fn control_flow_and_variables() -> Result<()> {
    let graph = Graph::new();
    let total = graph.variable("total", Input::new(&[1f32], &[]));
    let flag = graph.input("flag", Type::Bool, &[]);
    let initial = [graph.scalar(Type::Bool, 1.), total];
    let [_, grown] = graph.repeat(graph.scalar(Type::I64, 3.), initial, |[on, x], _| [on, x * 2.0]);
    let [next] = graph.if_else(flag, || [grown], || [total + 1.0]);
    graph.assign(total, next);
    let mut context = context_of(&graph)?;
    context.set_variable("total", Input::new(&[2f32], &[]))?;
    for flag in [true, false] {
        context.run(0, &[Input::new(&[flag], &[])])?;
    }
    assert_eq!(context.variable("total")?.as_slice::<f32>()?, [17.]);
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/total.safetensors");
    context.save_variables(path)?;
    context.reset_variables()?;
    assert_eq!(context.variable("total")?.as_slice::<f32>()?, [1.]);
    context.load_variables(path)?;
    assert_eq!(context.variable("total")?.as_slice::<f32>()?, [17.]);
    Ok(())
}

#[test]
fn the_first_mistake_is_reported() {
    let (graph, other) = (Graph::new(), Graph::new());
    let x = graph.input("x", Type::F32, &[2.into(), 3.into()]);
    graph.output("y", graph.matmul(x, x) + 1.0);
    assert!(context_of(&graph).unwrap_err().to_string().contains("cannot multiply"));
    other.output("y", x);
    assert!(other.check().unwrap_err().to_string().contains("another"));
}

#[test]
#[should_panic(expected = "from a body")]
fn a_panic_leaves_a_body() {
    let graph = Graph::new();
    graph.if_else::<1>(graph.scalar(Type::Bool, 1.), || panic!("from a body"), || unreachable!());
}
