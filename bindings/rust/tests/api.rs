use pb::{Code, Context, Ending, Graph, Input, Options, Output, Program, Result, Sampling, Type};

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

/// It has the input x, of ten floats, and gives them rounded, and then a constant.
const ROUNDING: &str = "../../tests/onnx/cases/round_half_to_even/model.onnx";

#[test]
fn native_code_comes_in_only_through_unsafe_calls() -> Result<()> {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/model.txt");
    std::fs::write(path, "pb graph 1\nx = input f32[1]\ny = neg x\noutput y\n").unwrap();
    let refusal = |path: &str, options: Options| {
        let (imported, called) = (Graph::new(), Graph::new());
        imported.import(path, &options);
        called.call_model::<1>(path, &[], &options);
        assert_eq!(called.check().unwrap_err().code(), Code::Invalid);
        imported.check().unwrap_err().to_string()
    };
    assert!(refusal(path, Options::new()).contains("can hold native code"));
    for (key, value) in [("model_format", "text"), ("ops", path), ("map", "on")] {
        assert!(refusal(ROUNDING, Options::new().with(key, value)).contains("import_trusted"));
    }

    let graph = Graph::new();
    // SAFETY: the file holds no kernel, and the op is an index expression.
    unsafe {
        graph.import_trusted(path, &Options::new());
        graph.define_ops("op square(x[n]) -> y[n]\n y[i] = x[i] * x[i]");
    }
    let [square] = graph.op("square", [Some(graph.literal(Input::new(&[3f32], &[1])))], "");
    graph.output("square", square);
    let outputs = context_of(&graph)?.run(0, &[Input::new(&[2f32], &[1])])?;
    assert_eq!([outputs[0].as_slice::<f32>()?, outputs[1].as_slice()?], [[-2.], [9.]]);
    Ok(())
}

#[test]
fn a_model_in_memory_keeps_its_metadata() -> Result<()> {
    let mut model = std::fs::read(ROUNDING).unwrap();
    model.extend(b"\x72\x06\x0a\x01k\x12\x01v"); // an entry of metadata_props
    let graph = Graph::new();
    graph.import_bytes(&model, &Options::new());
    assert_eq!(graph.compile(&Options::new())?.metadata(), [("k".into(), "v".into())].into());
    Ok(())
}

#[test]
fn options_carry_tensors() -> Result<()> {
    let graph = Graph::new();
    graph.import(ROUNDING, &Options::new().with_constant("x", Input::new(&[2.5f32; 10], &[10])));
    assert_eq!(context_of(&graph)?.run(0, &[])?[0].as_slice::<f32>()?, [2.; 10]);

    let graph = Graph::new();
    let x = graph.input("x", Type::F32, &[1.into(), 2.into()]);
    let w = graph.weight("w", Input::new(&[1f32, 2., 3., 4.], &[2, 2]));
    graph.output("y", graph.matmul(x, w));
    let ones = Input::new(&[1f32, 1.], &[1, 2]);
    let product = |program: Program| -> Result<Vec<f32>> {
        Ok(program.context(&Options::new())?.run(0, &[ones])?[0].as_slice()?.to_vec())
    };
    let replaceable = graph.compile(&Options::new().with("weights", "replaceable"))?;
    let fives = Options::new().with_weight("w", Input::new(&[5f32; 4], &[2, 2]));
    assert_eq!(product(replaceable.bind(&fives)?)?, [10., 10.]);

    let bytes = Options::new().with("quantize", "int8");
    assert!(graph.compile(&bytes).unwrap_err().to_string().contains("sample"));
    let y = product(graph.compile(&bytes.with_sample("x", ones))?)?;
    assert!((y[0] - 4.).abs() < 0.1 && (y[1] - 6.).abs() < 0.1, "{y:?}");
    Ok(())
}

#[test]
fn a_step_of_training() -> Result<()> {
    let graph = Graph::new();
    let w = graph.variable("w", Input::new(&[1f32; 10], &[10]));
    let x = graph.input("x", Type::F32, &[10.into()]);
    let [rounded, _] = graph.call_model(ROUNDING, &[x], &Options::new());
    let loss = w * w * rounded;
    graph.output("slope", graph.gradients(loss, &[w])[0]);
    graph.minimize(loss, graph.scalar(Type::F32, 0.25), &[], &Options::new());
    let mut context = context_of(&graph)?;
    assert_eq!(context.passed_over(), None);
    let outputs = context.run(0, &[Input::new(&[2.9f32; 10], &[10])])?;
    assert_eq!(outputs[0].as_slice::<f32>()?, [6.; 10]);
    assert_eq!(context.variable("w")?.as_slice::<f32>()?, [-0.5; 10]);
    Ok(())
}

/// It has a language model's entry points, and answers each token with the next number.
fn counting() -> Result<Program> {
    let graph = Graph::new();
    graph.entry("step");
    let [rows, singles, keys, chunk, chosen, drawn] =
        ["t", "s", "k", "c", "r", "d"].map(|name| graph.dim(name, 0, 4, 64));
    let tokens = graph.input("tokens", Type::I32, &[rows]);
    graph.input("lengths", Type::I32, &[rows]);
    graph.input("positions", Type::I32, &[singles]);
    graph.input("slots", Type::I32, &[singles, keys]);
    graph.input("chunk_slots", Type::I32, &[chunk]);
    let places = graph.input("chosen", Type::I32, &[chosen]);
    let [last] = graph.op("gather", [Some(tokens), Some(places)], "");
    for (name, kind) in [("t", Type::F32), ("k", Type::I32), ("p", Type::F32), ("s", Type::U64)] {
        graph.input(name, kind, &[drawn]);
    }
    graph.output("next", last + 1.0);
    let [logits] = graph.op("constant_of_shape", [Some(graph.dims(&[chosen, 100.into()]))], "");
    graph.output("logits", logits);
    graph.entry("reserve");
    graph.output("reserved", graph.input("slots", Type::I64, &[]));
    graph.compile(&Options::new())
}

#[test]
fn a_full_cache_ends_one_sequence() -> Result<()> {
    let (program, thrice) = (counting()?, Sampling { max_tokens: 3, ..Sampling::default() });
    assert_eq!(program.generate(&[&[7, 1], &[50]], thrice)?, [[2, 3, 4], [51, 52, 53]]);
    assert_eq!(program.generate(&[&[100]], thrice).unwrap_err().code(), Code::Invalid);

    let mut generator = program.generator(&Options::new().with("cache_tokens", "2"))?;
    let first = generator.add(&[1, 2], thrice)?;
    generator.add(&[9], Sampling { max_tokens: 1, ..thrice })?;
    let mut seen = vec![];
    while !generator.is_empty() {
        let tokens = generator.step()?.into_iter();
        seen.extend(tokens.map(|x| (x.sequence == first, x.id.map_err(|e| e.code()), x.ending)));
    }
    let failed = (true, Err(Code::Limit), Some(Ending::Failed));
    assert_eq!(seen, [(true, Ok(3), None), failed, (false, Ok(10), Some(Ending::MaxTokens))]);
    Ok(())
}
