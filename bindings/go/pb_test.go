//go:build !pb_runtime

package pb

import (
	"errors"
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

// PB_TEST_TARGET runs these tests on a GPU.
func summing() *Program {
	graph := NewGraph()
	defer graph.Close()
	x := graph.Input("x", F32, graph.Dim("n", 0, 4, 9))
	total := graph.Variable("total", NewTensor([]float32{1}, 1))
	graph.Assign(total, graph.Op("add", "", total, graph.Op("reduce_sum", "", x, Value{})))
	graph.Output("y", graph.Op("mul", "", x, graph.Scalar(F32, 2)))
	graph.Output("places", graph.Op("non_zero", "", x))
	if target := os.Getenv("PB_TEST_TARGET"); target != "" {
		return must(graph.Compile(With("target", target)))
	}
	return must(graph.Compile())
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
