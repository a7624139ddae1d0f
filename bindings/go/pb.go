// Package pb compiles and runs tensor programs with pb, which it finds through pkg-config.
//
// With the build tag pb_runtime it links the runtime alone, and has no graphs. Whatever has a
// Close method is also closed when it is collected, but holds memory that Go does not count.
package pb

/*
#cgo !pb_runtime pkg-config: pb
#cgo pb_runtime pkg-config: pb-runtime
#cgo CFLAGS: -DPB_NO_OP_HELPERS
#include <pb.h>
#include <stdlib.h>
*/
import "C"

import (
	"fmt"
	"runtime"
	"strings"
	"unsafe"
)

// Code is a kind of failure. It is an error itself, for errors.Is(err, pb.Corrupt).
type Code int32

// The kinds of failure.
const (
	Invalid     Code = C.PB_INVALID
	Unsupported Code = C.PB_UNSUPPORTED
	OutOfMemory Code = C.PB_OUT_OF_MEMORY
	IO          Code = C.PB_IO
	Corrupt     Code = C.PB_CORRUPT
	Unavailable Code = C.PB_UNAVAILABLE
	Device      Code = C.PB_DEVICE
	Limit       Code = C.PB_LIMIT
	Cancelled   Code = C.PB_CANCELLED
	Internal    Code = C.PB_INTERNAL
	TooSmall    Code = C.PB_TOO_SMALL
)

func (c Code) Error() string { return fmt.Sprintf("pb: failure of kind %d", int32(c)) }

// Error is a failure, with a message that names its cause.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Unwrap gives the code.
func (e *Error) Unwrap() error { return e.Code }

func invalid(format string, arguments ...any) error {
	return &Error{Invalid, fmt.Sprintf(format, arguments...)}
}

func copyError(failure *C.pb_error) error {
	if failure == nil {
		return nil
	}
	return &Error{Code(C.pb_error_code(failure)), C.GoString(C.pb_error_message(failure))}
}

func takeError(failure *C.pb_error) error {
	defer C.pb_error_free(failure)
	return copyError(failure)
}

// cString gives text that is good for the length of a call.
func cString(text string) (*C.char, error) {
	if strings.ContainsRune(text, 0) {
		return nil, invalid("%q holds a NUL character", text)
	}
	return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00"))), nil
}

// Option is a setting or a tensor for a call. One that the call does not take is its error.
type Option struct {
	kind       optionKind
	key, value string
	tensor     Tensor
}

type optionKind int

const (
	settingOption optionKind = iota
	constantOption
	sampleOption
	weightOption
)

// With is a key and a value, as pb's manual lists them. Keys such as "target" may be repeated.
func With(key, value string) Option { return Option{key: key, value: value} }

// WithConstant fixes an input's value, for importing.
func WithConstant(input string, value Tensor) Option {
	return Option{kind: constantOption, key: input, tensor: value}
}

// WithSample adds a typical value of an input, for compiling with "quantize". The first value of
// each input makes the first sample, and so on.
func WithSample(input string, value Tensor) Option {
	return Option{kind: sampleOption, key: input, tensor: value}
}

// WithWeight gives a weight, for loading or binding.
func WithWeight(name string, value Tensor) Option {
	return Option{kind: weightOption, key: name, tensor: value}
}

// set pins a tensor's elements, since the options keep a pointer to them.
func (o Option) set(handle *C.pb_options, pinner *runtime.Pinner) error {
	key, err := cString(o.key)
	if err != nil {
		return err
	}
	t := o.tensor
	kind, bytes, rank, size := C.pb_type(t.kind), t.pinned(pinner), C.size_t(len(t.shape)), C.size_t(len(t.bytes))
	switch o.kind {
	case constantOption:
		C.pb_options_set_constant(handle, key, kind, t.sizes(), rank, unsafe.Pointer(&bytes[0]), size)
	case sampleOption:
		C.pb_options_add_sample(handle, key, kind, t.sizes(), rank, unsafe.Pointer(&bytes[0]), size)
	case weightOption:
		C.pb_options_set_weight(handle, key, kind, t.sizes(), rank, unsafe.Pointer(&bytes[0]), size)
	default:
		value, err := cString(o.value)
		if err != nil {
			return err
		}
		C.pb_options_set(handle, key, value)
	}
	return nil
}

func withOptions(options []Option, call func(*C.pb_options) *C.pb_error) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	handle := C.pb_options_create()
	defer C.pb_options_free(handle)
	for _, option := range options {
		if err := option.set(handle, &pinner); err != nil {
			return err
		}
	}
	return takeError(call(handle))
}

// Version is that of the library which is linked.
func Version() string { return C.GoString(C.pb_version()) }
