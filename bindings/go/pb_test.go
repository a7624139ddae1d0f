//go:build !pb_runtime

package pb

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func expect[T Element](t *testing.T, tensor Tensor, wanted ...T) {
	t.Helper()
	if got := must(Elements[T](tensor)); !reflect.DeepEqual(got, wanted) {
		t.Errorf("got %v, not %v", got, wanted)
	}
}

func tenOf(number float32) []float32 {
	numbers := make([]float32, 10)
	for i := range numbers {
		numbers[i] = number
	}
	return numbers
}

// PB_TEST_TARGET runs these tests on a GPU.
func compile(graph *Graph, options ...Option) *Program {
	if target := os.Getenv("PB_TEST_TARGET"); target != "" {
		options = append(options, With("target", target))
	}
	return must(graph.Compile(options...))
}

func summing() *Program {
	graph := NewGraph()
	defer graph.Close()
	x := graph.Input("x", F32, graph.Dim("n", 0, 4, 9))
	total := graph.Variable("total", NewTensor([]float32{1}, 1))
	graph.Assign(total, graph.Op("add", "", total, graph.Op("reduce_sum", "", x, Value{})))
	graph.Output("y", graph.Op("mul", "", x, graph.Scalar(F32, 2)))
	graph.Output("places", graph.Op("non_zero", "", x))
	return compile(graph)
}

func TestGoroutinesShareAContextFromAnyThread(t *testing.T) {
	program := summing()
	context := must(program.NewContext())
	program.Close()
	defer context.Close()
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			runtime.LockOSThread() // so each is on a thread of its own
			for turn := 0; turn < 20; turn++ {
				outputs := must(context.Run(0, NewTensor([]float32{0, 1}, 2)))
				expect[float32](t, outputs[0], 0, 2)
				expect[int64](t, outputs[1], 1)
				runtime.GC()
			}
		}()
	}
	group.Wait()
	expect[float32](t, must(context.Variable("total")), 161)
}

func TestArtifactsAndVariables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a model é.pbart")
	if err := summing().Save(path); err != nil {
		t.Fatal(err)
	}
	artifact := must(os.ReadFile(path))
	if _, err := LoadBytes(artifact[:len(artifact)-1]); !errors.Is(err, Corrupt) {
		t.Errorf("a cut artifact gives %v", err)
	}
	context := must(must(LoadBytes(artifact)).NewContext())
	y := NewTensor(make([]float32, 1))
	err := errors.Join(
		context.SetVariable("total", NewTensor([]float32{5})),
		context.RunInto(0, []Tensor{NewTensor([]float32{3}, 1)}, []Tensor{y, NewTensor([]int64{9})}),
	)
	if err != nil {
		t.Fatal(err)
	}
	must(context.Run(0, NewTensor([]float32(nil), 0)))
	expect[float32](t, y, 6)
	err = errors.Join(context.SaveVariables(path), context.ResetVariables(), context.LoadVariables(path))
	if err != nil {
		t.Fatal(err)
	}
	expect[float32](t, must(context.Variable("total")), 8)
}

func TestMistakesAreErrors(t *testing.T) {
	context := must(summing().NewContext())
	for _, input := range []Tensor{NewTensor([]int32{1}, 1), NewTensor([]float32{1}, 2), {}} {
		if _, err := context.Run(0, input); !errors.Is(err, Invalid) {
			t.Errorf("%v gives %v", input, err)
		}
	}
	context.Close()
	if _, err := context.Run(0); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("a closed context gives %v", err)
	}
	graph := NewGraph()
	x := graph.Input("x", F32, 2, 3)
	graph.Output("y", graph.Op("matmul", "", x, x))
	if _, err := graph.Compile(); err == nil || !strings.Contains(err.Error(), "cannot multiply") {
		t.Errorf("a wrong product gives %v", err)
	}
}

// It has the input x, of ten floats, and gives them rounded, and then a constant.
const rounding = "../../tests/onnx/cases/round_half_to_even/model.onnx"

func TestAModelInMemoryKeepsItsMetadata(t *testing.T) {
	const entry = "\x72\x06\x0a\x01k\x12\x01v" // of metadata_props
	graph := NewGraph()
	graph.ImportBytes(append(must(os.ReadFile(rounding)), entry...))
	if got := compile(graph).Metadata(); !reflect.DeepEqual(got, map[string]string{"k": "v"}) {
		t.Errorf("the metadata is %v", got)
	}
}

func TestOptionsCarryTensors(t *testing.T) {
	graph := NewGraph()
	graph.Import(rounding, WithConstant("x", NewTensor(tenOf(2.5), 10)))
	expect(t, must(must(compile(graph).NewContext()).Run(0))[0], tenOf(2)...)

	graph = NewGraph()
	w := graph.Weight("w", NewTensor([]float32{1, 2, 3, 4}, 2, 2))
	graph.Output("y", graph.Op("matmul", "", graph.Input("x", F32, 1, 2), w))
	ones := NewTensor([]float32{1, 1}, 1, 2)
	product := func(program *Program) Tensor { return must(must(program.NewContext()).Run(0, ones))[0] }
	fives := WithWeight("w", NewTensor([]float32{5, 5, 5, 5}, 2, 2))
	expect[float32](t, product(must(compile(graph, With("weights", "replaceable")).Bind(fives))), 10, 10)

	y := must(Elements[float32](product(compile(graph, With("quantize", "int8"), WithSample("x", ones)))))
	if math.Abs(float64(y[0]-4)) > 0.1 || math.Abs(float64(y[1]-6)) > 0.1 {
		t.Errorf("the product of bytes is %v", y)
	}
}

type layer struct {
	next     *layer
	w, y     [10]float32
	artifact [1 << 21]byte
}

var globalLayer layer

func TestElementsInAStructThatHoldsAPointer(t *testing.T) {
	for _, l := range []*layer{{}, &globalLayer} {
		l.next = new(layer)
		copy(l.w[:], tenOf(2))
		w, y := NewTensor(l.w[:], 10), NewTensor(l.y[:], 10)
		graph := NewGraph()
		rounded := graph.CallModel(2, rounding, nil, WithConstant("x", w))[0]
		product := graph.Input("x", F32, 10)
		for _, factor := range []Value{graph.Weight("w", w), graph.Variable("v", w), graph.Literal(w), rounded} {
			product = graph.Op("mul", "", product, factor)
		}
		graph.Output("y", product)

		path := filepath.Join(t.TempDir(), "m.pbart")
		if err := compile(graph, With("weights", "replaceable")).Save(path); err != nil {
			t.Fatal(err)
		}
		artifact := l.artifact[:copy(l.artifact[:], must(os.ReadFile(path)))]
		context := must(must(LoadBytes(artifact, WithWeight("w", w))).NewContext())
		if err := errors.Join(context.SetVariable("v", w), context.RunInto(0, []Tensor{w}, []Tensor{y})); err != nil {
			t.Fatal(err)
		}
		expect(t, y, tenOf(32)...)
	}
}

func TestAStepOfTraining(t *testing.T) {
	graph := NewGraph()
	graph.DefineOps("op cost(w[n], x[n]) -> y[n]\n y[i] = w[i] * w[i] * x[i]")
	w := graph.Variable("w", NewTensor(tenOf(1), 10))
	rounded := graph.CallModel(2, rounding, []Value{graph.Input("x", F32, 10)})[0]
	loss := graph.Op("cost", "", w, rounded)
	graph.Output("slope", graph.Gradients(loss, w)[0])
	graph.Minimize(loss, graph.Scalar(F32, 0.25), nil)
	context := must(compile(graph).NewContext())
	expect(t, must(context.Run(0, NewTensor(tenOf(2.9), 10)))[0], tenOf(6)...)
	expect(t, must(context.Variable("w")), tenOf(-0.5)...)
	if reasons := context.PassedOver(); reasons != "" {
		t.Errorf("a device was passed over: %s", reasons)
	}
}

// It has a language model's entry points, and answers each token with the next number.
func counting() *Program {
	graph := NewGraph()
	defer graph.Close()
	graph.Entry("step")
	dim := func(name string) Dim { return graph.Dim(name, 0, 4, 64) }
	tokens := graph.Input("tokens", I32, dim("t"))
	graph.Input("lengths", I32, dim("t"))
	graph.Input("positions", I32, dim("s"))
	graph.Input("slots", I32, dim("s"), dim("k"))
	graph.Input("chunk_slots", I32, dim("c"))
	last := graph.Op("gather", "", tokens, graph.Input("chosen", I32, dim("r")))
	for i, kind := range []Type{F32, I32, F32, U64} {
		graph.Input("tkps"[i:i+1], kind, dim("d"))
	}
	graph.Output("next", graph.Op("add", "", last, graph.Scalar(I32, 1)))
	graph.Output("logits", graph.Op("constant_of_shape", "", graph.Dims(dim("r"), 100)))
	graph.Entry("reserve")
	graph.Output("reserved", graph.Input("slots", I64))
	return compile(graph)
}

func TestAFullCacheEndsOneSequence(t *testing.T) {
	program, thrice := counting(), Sampling{MaxTokens: 3}
	made := must(program.Generate([][]int32{{7, 1}, {50}}, thrice))
	if !reflect.DeepEqual(made, [][]int32{{2, 3, 4}, {51, 52, 53}}) {
		t.Errorf("got %v", made)
	}
	generator := must(program.NewGenerator(With("cache_tokens", "2")))
	long := must(generator.Add([]int32{1, 2, 3}, thrice))
	short := must(generator.Add([]int32{9}, Sampling{MaxTokens: 1}))
	tokens := append(must(generator.Step()), must(generator.Step())...)
	if tokens[0].Sequence != long || !errors.Is(tokens[0].Err, Limit) ||
		tokens[1] != (Token{short, 10, MaxTokens, nil}) || generator.Len() != 0 {
		t.Errorf("got %v", tokens)
	}
	generator.Close()
	if _, err := generator.Step(); !errors.Is(err, Invalid) {
		t.Errorf("got %v", err)
	}
}
