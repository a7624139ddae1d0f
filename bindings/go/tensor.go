package pb

// #include <pb.h>
import "C"

import (
	"math"
	"runtime"
	"unsafe"
)

// Type is an element type.
type Type int32

// The element types.
const (
	F32  Type = C.PB_F32
	F16  Type = C.PB_F16
	BF16 Type = C.PB_BF16
	F64  Type = C.PB_F64
	Bool Type = C.PB_BOOL
	I8   Type = C.PB_I8
	I16  Type = C.PB_I16
	I32  Type = C.PB_I32
	I64  Type = C.PB_I64
	U8   Type = C.PB_U8
	U16  Type = C.PB_U16
	U32  Type = C.PB_U32
	U64  Type = C.PB_U64
)

func (t Type) String() string { return C.GoString(C.pb_type_name(C.pb_type(t))) }

func (t Type) size() int { return int(C.pb_type_bits(C.pb_type(t))) / 8 }

// Float16 is an IEEE half-precision float, by its bits.
type Float16 uint16

// BFloat16 is a bfloat16, by its bits.
type BFloat16 uint16

// Element is a Go type that is one of pb's element types.
type Element interface {
	float32 | Float16 | BFloat16 | float64 | bool |
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

var typeOfZero = map[any]Type{
	float32(0): F32, Float16(0): F16, BFloat16(0): BF16, float64(0): F64, false: Bool,
	int8(0): I8, int16(0): I16, int32(0): I32, int64(0): I64,
	uint8(0): U8, uint16(0): U16, uint32(0): U32, uint64(0): U64,
}

// TypeOf gives pb's type for one of Go's.
func TypeOf[T Element]() Type {
	var zero T
	return typeOfZero[zero]
}

// Tensor is dense, row-major elements with their shape. Copies of it share the elements.
type Tensor struct {
	kind  Type
	shape []int64
	bytes []byte
}

// NewTensor uses the elements where they are. A scalar has no sizes. pb checks that the two agree.
func NewTensor[T Element](elements []T, shape ...int64) Tensor {
	var zero T
	first := (*byte)(unsafe.Pointer(unsafe.SliceData(elements)))
	size := len(elements) * int(unsafe.Sizeof(zero))
	return Tensor{TypeOf[T](), append([]int64{}, shape...), unsafe.Slice(first, size)}
}

// Elements gives a tensor's own elements, if they are of the type T.
func Elements[T Element](tensor Tensor) ([]T, error) {
	if err := tensor.require(TypeOf[T](), "the slice"); err != nil {
		return nil, err
	}
	first := (*T)(unsafe.Pointer(unsafe.SliceData(tensor.bytes)))
	return unsafe.Slice(first, len(tensor.bytes)/tensor.kind.size()), nil
}

// Type is that of its elements.
func (t Tensor) Type() Type { return t.kind }

// Shape is its size along each axis.
func (t Tensor) Shape() []int64 { return append([]int64{}, t.shape...) }

// addressable gives bytes whose first has an address, even if there are none. Pass them to C as
// unsafe.Pointer(&bytes[0]), spelled out in the call. For any other spelling cgo checks the whole
// allocation, and panics if the bytes are a field of a struct that also holds a pointer.
func addressable(bytes []byte) []byte {
	if len(bytes) == 0 {
		return make([]byte, 1)
	}
	return bytes
}

// pinned gives the elements as addressable does, where C may keep them until they are unpinned.
func (t Tensor) pinned(pinner *runtime.Pinner) []byte {
	bytes := addressable(t.bytes)
	pinner.Pin(&bytes[0])
	return bytes
}

func (t Tensor) sizes() *C.int64_t {
	return (*C.int64_t)(unsafe.Pointer(unsafe.SliceData(t.shape)))
}

func (t Tensor) require(wanted Type, what string) error {
	if t.kind != wanted {
		return invalid("%s is %v, but the tensor is %v", what, wanted, t.kind)
	}
	return nil
}

// zeros is backed by words, so that any element is aligned.
func zeros(port Port, size C.size_t) (Tensor, error) {
	if size > math.MaxInt>>16 {
		return Tensor{}, &Error{OutOfMemory, "the tensor '" + port.Name + "' is too large"}
	}
	bytes := NewTensor(make([]uint64, (size+7)/8)).bytes
	return Tensor{port.Type, make([]int64, port.Rank), bytes[:size]}, nil
}

// cut drops what an output whose size depends on the data has left unused.
func (t *Tensor) cut() {
	size := int64(t.kind.size())
	for _, extent := range t.shape {
		size *= extent
	}
	t.bytes = t.bytes[:size]
}
