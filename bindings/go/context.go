package pb

// #include <pb.h>
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"
)

// Context is a program on one device, with its workspace and variables. Goroutines that share one
// take turns. It belongs to no thread, on a GPU either.
type Context struct {
	turn       sync.Mutex
	alive      sync.RWMutex // lets Cancel use the handle during a run, but not during Close
	handle     *C.pb_context
	device     string
	passedOver string
	entries    []Entry
	variables  []Port
}

// NewContext binds the program to a device. The options are "device" and "threads".
func (p *Program) NewContext(options ...Option) (*Context, error) {
	entries, variables := p.Entries(), p.Variables()
	var handle *C.pb_context
	err := p.use(func() error {
		return withOptions(options, func(o *C.pb_options) *C.pb_error {
			return C.pb_context_create(p.handle, o, &handle)
		})
	})
	if err != nil {
		return nil, err
	}
	context := &Context{
		handle:     handle,
		device:     C.GoString(C.pb_context_device(handle)),
		passedOver: C.GoString(C.pb_context_passed_over(handle)),
		entries:    entries,
		variables:  variables,
	}
	runtime.SetFinalizer(context, (*Context).Close)
	return context, nil
}

// Close waits for a run in progress, and frees the context. Later calls fail.
func (c *Context) Close() error {
	c.turn.Lock()
	defer c.turn.Unlock()
	c.alive.Lock()
	defer c.alive.Unlock()
	C.pb_context_free(c.handle)
	c.handle = nil
	return nil
}

// Device is the one in use, such as "cuda:0".
func (c *Context) Device() string { return c.device }

// PassedOver says why the device "auto" passed over others that the program has code for, or is "".
func (c *Context) PassedOver() string { return c.passedOver }

// Cancel makes the run in progress, if any, fail before its next step.
func (c *Context) Cancel() {
	c.alive.RLock()
	defer c.alive.RUnlock()
	C.pb_cancel(c.handle)
}

func (c *Context) use(call func() error) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	if c.handle == nil {
		return invalid("the context is closed")
	}
	return call()
}

func (c *Context) setShapes(entry int, inputs []Tensor) error {
	if entry < 0 || entry >= len(c.entries) {
		return invalid("there is no entry point %d", entry)
	}
	ports := c.entries[entry].Inputs
	if len(inputs) != len(ports) {
		return invalid("'%s' takes %d input(s), not %d", c.entries[entry].Name, len(ports), len(inputs))
	}
	for i, input := range inputs {
		if err := input.require(ports[i].Type, ports[i].Name); err != nil {
			return err
		}
		rank := C.size_t(len(input.shape))
		failure := C.pb_set_shape(c.handle, C.int32_t(entry), C.int32_t(i), input.sizes(), rank)
		if failure != nil {
			return takeError(failure)
		}
	}
	return nil
}

// record is a pb_bytes or a pb_buffer. Its address is a number, since cgo would follow a pointer to
// the whole allocation: see addressable.
type record struct {
	address, size uintptr
}

// run pins the elements, since the lists that C reads point to them.
func (c *Context) run(entry int, inputs, outputs []Tensor) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	records := make([]record, len(inputs)+len(outputs)+1)
	for i, tensor := range append(inputs[:len(inputs):len(inputs)], outputs...) {
		records[i] = record{uintptr(unsafe.Pointer(&tensor.pinned(&pinner)[0])), uintptr(len(tensor.bytes))}
	}
	return takeError(C.pb_run(c.handle, C.int32_t(entry),
		(*C.pb_bytes)(unsafe.Pointer(&records[0])), C.size_t(len(inputs)),
		(*C.pb_buffer)(unsafe.Pointer(&records[len(inputs)])), C.size_t(len(outputs))))
}

func (c *Context) allocate(entry int, role C.pb_role, number int, port Port) (Tensor, error) {
	var size C.size_t
	if failure := C.pb_get_size(c.handle, C.int32_t(entry), role, C.int32_t(number), &size); failure != nil {
		return Tensor{}, takeError(failure)
	}
	return zeros(port, size)
}

func (c *Context) finish(entry int, role C.pb_role, number int, tensor *Tensor) error {
	rank := C.size_t(len(tensor.shape))
	err := takeError(C.pb_get_shape(c.handle, C.int32_t(entry), role, C.int32_t(number), tensor.sizes(), rank))
	if err == nil {
		tensor.cut()
	}
	return err
}

// Run runs an entry point, and gives its outputs.
func (c *Context) Run(entry int, inputs ...Tensor) ([]Tensor, error) {
	var outputs []Tensor
	err := c.use(func() error {
		if err := c.setShapes(entry, inputs); err != nil {
			return err
		}
		outputs = make([]Tensor, len(c.entries[entry].Outputs))
		var err error = TooSmall
		for errors.Is(err, TooSmall) {
			for i, port := range c.entries[entry].Outputs {
				if outputs[i], err = c.allocate(entry, C.PB_OUTPUT, i, port); err != nil {
					return err
				}
			}
			err = c.run(entry, inputs, outputs)
		}
		for i := 0; err == nil && i < len(outputs); i++ {
			err = c.finish(entry, C.PB_OUTPUT, i, &outputs[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return outputs, nil
}

// RunInto runs an entry point into the caller's tensors, which need only be large enough.
func (c *Context) RunInto(entry int, inputs, outputs []Tensor) error {
	return c.use(func() error {
		err := c.setShapes(entry, inputs)
		for i := 0; err == nil && i < min(len(outputs), len(c.entries[entry].Outputs)); i++ {
			port := c.entries[entry].Outputs[i]
			err = outputs[i].require(port.Type, port.Name)
		}
		if err != nil {
			return err
		}
		return c.run(entry, inputs, outputs)
	})
}

func (c *Context) useVariable(name string, call func(int, Port) error) error {
	for number, port := range c.variables {
		if port.Name == name {
			return c.use(func() error { return call(number, port) })
		}
	}
	return invalid("there is no variable '%s'", name)
}

// Variable gives a copy of one.
func (c *Context) Variable(name string) (copied Tensor, err error) {
	err = c.useVariable(name, func(number int, port Port) error {
		if copied, err = c.allocate(0, C.PB_VARIABLE, number, port); err != nil {
			return err
		}
		bytes, size := addressable(copied.bytes), C.size_t(len(copied.bytes))
		failure := C.pb_variable_read(c.handle, C.int32_t(number), unsafe.Pointer(&bytes[0]), size)
		if failure != nil {
			return takeError(failure)
		}
		return c.finish(0, C.PB_VARIABLE, number, &copied)
	})
	return copied, err
}

// SetVariable replaces a variable's elements.
func (c *Context) SetVariable(name string, contents Tensor) error {
	return c.useVariable(name, func(number int, port Port) error {
		if err := contents.require(port.Type, name); err != nil {
			return err
		}
		bytes, size := addressable(contents.bytes), C.size_t(len(contents.bytes))
		return takeError(C.pb_variable_write(c.handle, C.int32_t(number), unsafe.Pointer(&bytes[0]), size))
	})
}

// ResetVariables gives all variables their first values.
func (c *Context) ResetVariables() error {
	return c.use(func() error { return takeError(C.pb_variables_reset(c.handle)) })
}

// SaveVariables writes all variables as a safetensors file, which it replaces atomically.
func (c *Context) SaveVariables(path string) error {
	text, err := cString(path)
	if err != nil {
		return err
	}
	return c.use(func() error { return takeError(C.pb_variables_save(c.handle, text)) })
}

// LoadVariables takes a file that holds exactly the program's variables; any other changes none.
func (c *Context) LoadVariables(path string) error {
	text, err := cString(path)
	if err != nil {
		return err
	}
	return c.use(func() error { return takeError(C.pb_variables_load(c.handle, text)) })
}
