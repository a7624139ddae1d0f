//go:build !pb_runtime

package pb

// #include <pb.h>
import "C"

import (
	"runtime"
	"sync"
	"unsafe"
)

// Dim is one entry of a shape: a number, or a size from Graph.Dim, on which no arithmetic works.
type Dim int64

// Value is a tensor in a graph. The zero Value stands for an optional input that is left out.
type Value struct {
	graph *Graph
	id    C.pb_value
}

// Graph is a computation under construction. It keeps its first error, which Compile reports.
type Graph struct {
	lock   sync.Mutex
	handle *C.pb_graph
	misuse error // what pb itself cannot see
}

// NewGraph gives an empty one.
func NewGraph() *Graph {
	graph := &Graph{handle: C.pb_graph_create()}
	runtime.SetFinalizer(graph, (*Graph).Close)
	return graph
}

// Close frees the graph. Programs that were compiled from it live on.
func (g *Graph) Close() error {
	g.do(func() {
		C.pb_graph_free(g.handle)
		g.handle = nil
		g.keep(invalid("the graph is closed"))
	})
	return nil
}

func (g *Graph) do(call func()) {
	g.lock.Lock()
	defer g.lock.Unlock()
	call()
}

func (g *Graph) add(call func() C.pb_value) Value {
	value := Value{graph: g}
	g.do(func() { value.id = call() })
	return value
}

func (g *Graph) keep(err error) {
	if g.misuse == nil {
		g.misuse = err
	}
}

func (g *Graph) text(text string) *C.char {
	converted, err := cString(text)
	g.keep(err)
	return converted
}

func (g *Graph) id(value Value) C.pb_value {
	if value.graph != nil && value.graph != g {
		g.keep(invalid("a value of one graph is used in another"))
	}
	return value.id
}

func (g *Graph) ids(values []Value) (first *C.pb_value, count C.size_t) {
	ids := make([]C.pb_value, len(values))
	for i, value := range values {
		ids[i] = g.id(value)
	}
	return unsafe.SliceData(ids), C.size_t(len(ids))
}

// addSeveral gives the values that the call writes.
func (g *Graph) addSeveral(count int, call func(*C.pb_value, C.size_t)) []Value {
	made := make([]C.pb_value, count)
	g.do(func() { call(unsafe.SliceData(made), C.size_t(count)) })
	results := make([]Value, count)
	for i, id := range made {
		results[i] = Value{g, id}
	}
	return results
}

func (g *Graph) withOptions(options []Option, call func(*C.pb_options)) {
	g.keep(withOptions(options, func(o *C.pb_options) *C.pb_error {
		call(o)
		return nil
	}))
}

func dims(shape []Dim) *C.pb_dim { return (*C.pb_dim)(unsafe.Pointer(unsafe.SliceData(shape))) }

// Err is the graph's first error so far.
func (g *Graph) Err() (err error) {
	g.do(func() {
		if err = g.misuse; err == nil {
			err = copyError(C.pb_graph_error(g.handle))
		}
	})
	return err
}

// Compile takes options such as "target" and "precision".
func (g *Graph) Compile(options ...Option) (program *Program, err error) {
	g.do(func() {
		if err = g.misuse; err == nil {
			program, err = newProgram(options, func(o *C.pb_options, to **C.pb_program) *C.pb_error {
				return C.pb_compile(g.handle, o, to)
			})
		}
	})
	return program, err
}

// Import adds an ONNX file or pb's text form, with its inputs and outputs as the graph's own. The
// text form may hold native code only if the path ends in .txt or "model_format" is "text".
func (g *Graph) Import(path string, options ...Option) {
	g.do(func() {
		g.withOptions(options, func(o *C.pb_options) { C.pb_import(g.handle, g.text(path), o) })
	})
}

// ImportBytes is Import for a model in memory. It copies the model, whatever "map" says.
func (g *Graph) ImportBytes(model []byte, options ...Option) {
	g.do(func() {
		g.withOptions(options, func(o *C.pb_options) {
			C.pb_options_set(o, g.text("map"), g.text("off"))
			C.pb_import_memory(g.handle, unsafe.Pointer(unsafe.SliceData(model)), C.size_t(len(model)), o)
		})
	})
}

// CallModel applies an ONNX model to values of this graph, and gives its `count` outputs.
func (g *Graph) CallModel(count int, path string, inputs []Value, options ...Option) []Value {
	return g.addSeveral(count, func(made *C.pb_value, count C.size_t) {
		ids, idCount := g.ids(inputs)
		g.withOptions(options, func(o *C.pb_options) {
			C.pb_import_call(g.handle, g.text(path), o, ids, idCount, made, count)
		})
	})
}

// DefineOps defines further ops, for Op and for ONNX models. pb cannot check a kernel from source.
func (g *Graph) DefineOps(text string) { g.do(func() { C.pb_define_ops(g.handle, g.text(text)) }) }

// Label names the layer that later calls belong to, for errors and profiles.
func (g *Graph) Label(label string) { g.do(func() { C.pb_graph_label(g.handle, g.text(label)) }) }

// Entry starts an entry point: later inputs, outputs and assignments belong to it.
func (g *Graph) Entry(name string) { g.do(func() { C.pb_graph_entry(g.handle, g.text(name)) }) }

// Dim is a size that each run chooses. Kernels are tuned for the typical one.
func (g *Graph) Dim(name string, minimum, typical, maximum int64) (size Dim) {
	low, usual, high := C.int64_t(minimum), C.int64_t(typical), C.int64_t(maximum)
	g.do(func() { size = Dim(C.pb_graph_dim(g.handle, g.text(name), low, usual, high)) })
	return size
}

// Input is a tensor that each run supplies.
func (g *Graph) Input(name string, kind Type, shape ...Dim) Value {
	return g.add(func() C.pb_value {
		return C.pb_input(g.handle, g.text(name), C.pb_type(kind), dims(shape), C.size_t(len(shape)))
	})
}

// Output makes a value a result of the current entry point.
func (g *Graph) Output(name string, value Value) {
	g.do(func() { C.pb_output(g.handle, g.text(name), g.id(value)) })
}

// Weight is a named constant, which is copied.
func (g *Graph) Weight(name string, t Tensor) Value {
	bytes, rank, size := addressable(t.bytes), C.size_t(len(t.shape)), C.size_t(len(t.bytes))
	return g.add(func() C.pb_value {
		return C.pb_weight(g.handle, g.text(name), C.pb_type(t.kind), t.sizes(), rank, unsafe.Pointer(&bytes[0]), size)
	})
}

// Variable is state that a context keeps. The value is what it holds at the start of a run.
func (g *Graph) Variable(name string, t Tensor) Value {
	bytes, rank, size := addressable(t.bytes), C.size_t(len(t.shape)), C.size_t(len(t.bytes))
	return g.add(func() C.pb_value {
		return C.pb_variable(g.handle, g.text(name), C.pb_type(t.kind), t.sizes(), rank, unsafe.Pointer(&bytes[0]), size)
	})
}

// Assign sets what a variable holds after the current entry point has run.
func (g *Graph) Assign(variable, value Value) {
	g.do(func() { C.pb_assign(g.handle, g.id(variable), g.id(value)) })
}

// Literal is an unnamed constant.
func (g *Graph) Literal(t Tensor) Value {
	bytes, rank, size := addressable(t.bytes), C.size_t(len(t.shape)), C.size_t(len(t.bytes))
	return g.add(func() C.pb_value {
		return C.pb_literal(g.handle, C.pb_type(t.kind), t.sizes(), rank, unsafe.Pointer(&bytes[0]), size)
	})
}

// Scalar is a number of any type.
func (g *Graph) Scalar(kind Type, number float64) Value {
	return g.add(func() C.pb_value { return C.pb_scalar(g.handle, C.pb_type(kind), C.double(number)) })
}

// Dims is an i64 vector, for inputs that give a shape or axes.
func (g *Graph) Dims(sizes ...Dim) Value {
	return g.add(func() C.pb_value { return C.pb_dims(g.handle, dims(sizes), C.size_t(len(sizes))) })
}

// Op adds any op of pb_ops.h, and gives its first result. The attributes are text such as "axis=1".
func (g *Graph) Op(name, attributes string, inputs ...Value) Value {
	return g.OpResults(1, name, attributes, inputs...)[0]
}

// OpResults is Op for the first `count` results.
func (g *Graph) OpResults(count int, name, attributes string, inputs ...Value) []Value {
	return g.addSeveral(count, func(made *C.pb_value, count C.size_t) {
		ids, idCount := g.ids(inputs)
		C.pb_op(g.handle, g.text(name), ids, idCount, g.text(attributes), made, count)
	})
}

// Gradients gives that of the sum of `result` with respect to each input, weight or variable.
func (g *Graph) Gradients(result Value, sources ...Value) []Value {
	return g.addSeveral(len(sources), func(made *C.pb_value, _ C.size_t) {
		ids, count := g.ids(sources)
		C.pb_gradients(g.handle, g.id(result), ids, made, count)
	})
}

// Minimize makes the current entry point a step of training, which lowers the sum of `loss`. With
// no variables it assigns all that the loss depends on. The options choose the optimizer.
func (g *Graph) Minimize(loss, rate Value, variables []Value, options ...Option) {
	g.do(func() {
		ids, count := g.ids(variables)
		g.withOptions(options, func(o *C.pb_options) {
			C.pb_minimize(g.handle, g.id(loss), g.id(rate), ids, count, o)
		})
	})
}

// Type is that of a value's elements, or 0 once the graph has an error.
func (g *Graph) Type(value Value) (kind Type) {
	g.do(func() { kind = Type(C.pb_value_type(g.handle, g.id(value))) })
	return kind
}

// Shape is a value's size along each axis.
func (g *Graph) Shape(value Value) (shape []Dim) {
	g.do(func() {
		for axis := C.size_t(0); axis < C.pb_value_rank(g.handle, g.id(value)); axis++ {
			shape = append(shape, Dim(C.pb_value_dim(g.handle, value.id, axis)))
		}
	})
	return shape
}
