package pb

// #include <pb.h>
import "C"

import (
	"runtime"
	"sync"
	"unsafe"
)

// Port is an input, an output or a variable.
type Port struct {
	Name string
	Type Type
	Rank int
}

// Entry is an entry point. A run names it by its place among the program's.
type Entry struct {
	Name            string
	Inputs, Outputs []Port
}

// Program is compiled code with its weights. Any number of goroutines may use it.
type Program struct {
	lock   sync.RWMutex // keeps Close from freeing the handle during a call
	handle *C.pb_program
}

func newProgram(options []Option, make func(*C.pb_options, **C.pb_program) *C.pb_error) (*Program, error) {
	var handle *C.pb_program
	if err := withOptions(options, func(o *C.pb_options) *C.pb_error { return make(o, &handle) }); err != nil {
		return nil, err
	}
	program := &Program{handle: handle}
	runtime.SetFinalizer(program, (*Program).Close)
	return program, nil
}

// Load reads an artifact. It holds native code: trust it as you would a shared library.
func Load(path string, options ...Option) (*Program, error) {
	text, err := cString(path)
	if err != nil {
		return nil, err
	}
	return newProgram(options, func(o *C.pb_options, to **C.pb_program) *C.pb_error {
		return C.pb_load(text, o, to)
	})
}

// LoadBytes is Load for an artifact in memory, such as one from go:embed. It makes a copy.
func LoadBytes(artifact []byte, options ...Option) (*Program, error) {
	for _, option := range options {
		if option.kind == settingOption && option.key == "map" {
			return nil, invalid("only a file can be mapped, since C may not keep Go's memory")
		}
	}
	bytes := addressable(artifact)
	return newProgram(options, func(o *C.pb_options, to **C.pb_program) *C.pb_error {
		return C.pb_load_memory(unsafe.Pointer(&bytes[0]), C.size_t(len(artifact)), o, to)
	})
}

// Close frees the program once its contexts are closed too. Later calls fail.
func (p *Program) Close() error {
	p.lock.Lock()
	defer p.lock.Unlock()
	C.pb_program_free(p.handle)
	p.handle = nil
	return nil
}

func (p *Program) use(call func() error) error {
	p.lock.RLock()
	defer p.lock.RUnlock()
	if p.handle == nil {
		return invalid("the program is closed")
	}
	return call()
}

// Save replaces the file atomically.
func (p *Program) Save(path string) error {
	text, err := cString(path)
	if err != nil {
		return err
	}
	return p.use(func() error { return takeError(C.pb_save(p.handle, text)) })
}

// Bind gives a new program, with the weights that the options give, or name files of under "weights".
func (p *Program) Bind(options ...Option) (bound *Program, err error) {
	err = p.use(func() error {
		bound, err = newProgram(options, func(o *C.pb_options, to **C.pb_program) *C.pb_error {
			return C.pb_program_bind(p.handle, o, to)
		})
		return err
	})
	return bound, err
}

// Describe gives a summary as JSON: dimensions, shapes, targets and kernels.
func (p *Program) Describe() (string, error) {
	var json *C.char
	err := p.use(func() error { return takeError(C.pb_program_describe(p.handle, &json)) })
	defer C.pb_string_free(json)
	return C.GoString(json), err
}

func (p *Program) ports(entry C.int32_t, role C.pb_role) (ports []Port) {
	for i := C.int32_t(0); i < C.pb_tensor_count(p.handle, entry, role); i++ {
		ports = append(ports, Port{
			C.GoString(C.pb_tensor_name(p.handle, entry, role, i)),
			Type(C.pb_tensor_type(p.handle, entry, role, i)),
			int(C.pb_tensor_rank(p.handle, entry, role, i)),
		})
	}
	return ports
}

// Entries lists the entry points; none once the program is closed.
func (p *Program) Entries() (entries []Entry) {
	p.lock.RLock()
	defer p.lock.RUnlock()
	for i := C.int32_t(0); i < C.pb_entry_count(p.handle); i++ {
		name := C.GoString(C.pb_entry_name(p.handle, i))
		entries = append(entries, Entry{name, p.ports(i, C.PB_INPUT), p.ports(i, C.PB_OUTPUT)})
	}
	return entries
}

// Metadata is what the model says of itself, such as ONNX's metadata_props.
func (p *Program) Metadata() map[string]string {
	p.lock.RLock()
	defer p.lock.RUnlock()
	metadata := map[string]string{}
	for i := C.int32_t(0); C.pb_metadata_key(p.handle, i) != nil; i++ {
		key := C.pb_metadata_key(p.handle, i)
		metadata[C.GoString(key)] = C.GoString(C.pb_metadata_value(p.handle, key))
	}
	return metadata
}

// Variables lists the state that each context keeps.
func (p *Program) Variables() []Port {
	p.lock.RLock()
	defer p.lock.RUnlock()
	return p.ports(0, C.PB_VARIABLE)
}
