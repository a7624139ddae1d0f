package pb

// #include <pb.h>
import "C"

import (
	"runtime"
	"sync"
	"unsafe"
)

// Sampling says how a sequence's tokens are chosen.
type Sampling struct {
	MaxTokens   int64   // new ones; at least 1
	Temperature float32 // 0 takes the likeliest token
	TopK        int32   // draws from so many of the likeliest; 0 for all
	TopP        float32 // and of those, from the fewest with this share; 0 or 1 for all
	Seed        uint64  // the same prompt and seed give the same tokens, in any batch
}

// Ending says whether a sequence has left, and why.
type Ending int32

// The endings.
const (
	GoesOn    Ending = C.PB_GOES_ON
	EndToken  Ending = C.PB_END_TOKEN
	MaxTokens Ending = C.PB_MAX_TOKENS
	Failed    Ending = C.PB_FAILED
)

// Token is a sequence's next token, or with the ending Failed the error of that sequence alone.
type Token struct {
	Sequence int64
	ID       int32
	Ending   Ending
	Err      error
}

// Generator is a batch that sequences join and leave between steps. Goroutines take turns.
type Generator struct {
	turn   sync.Mutex
	handle *C.pb_generator
}

// NewGenerator is for a language model. The options are "cache_tokens", "chunk_tokens",
// "sequences", and those of a context.
func (p *Program) NewGenerator(options ...Option) (*Generator, error) {
	var handle *C.pb_generator
	err := p.use(func() error {
		return withOptions(options, func(o *C.pb_options) *C.pb_error {
			return C.pb_generator_create(p.handle, o, &handle)
		})
	})
	if err != nil {
		return nil, err
	}
	generator := &Generator{handle: handle}
	runtime.SetFinalizer(generator, (*Generator).Close)
	return generator, nil
}

// Generate continues each prompt, and gives its new tokens, up to and including an end token.
func (p *Program) Generate(prompts [][]int32, sampling Sampling, options ...Option) ([][]int32, error) {
	generator, err := p.NewGenerator(options...)
	if err != nil {
		return nil, err
	}
	defer generator.Close()
	for _, prompt := range prompts {
		if _, err := generator.Add(prompt, sampling); err != nil {
			return nil, err
		}
	}
	made := make([][]int32, len(prompts))
	for generator.Len() > 0 {
		tokens, err := generator.Step()
		if err != nil {
			return nil, err
		}
		for _, token := range tokens {
			if token.Err != nil {
				return nil, token.Err
			}
			made[token.Sequence] = append(made[token.Sequence], token.ID)
		}
	}
	return made, nil
}

// Close waits for a step in progress, and frees the generator. Later calls fail.
func (g *Generator) Close() error {
	g.turn.Lock()
	defer g.turn.Unlock()
	C.pb_generator_free(g.handle)
	g.handle = nil
	return nil
}

func (g *Generator) use(call func() error) error {
	g.turn.Lock()
	defer g.turn.Unlock()
	if g.handle == nil {
		return invalid("the generator is closed")
	}
	return call()
}

// Add adds a sequence, and gives the number that its tokens will carry.
func (g *Generator) Add(prompt []int32, sampling Sampling) (int64, error) {
	if sampling.TopP == 0 {
		sampling.TopP = 1
	}
	settings := C.pb_sampling{
		max_tokens:  C.int64_t(sampling.MaxTokens),
		temperature: C.float(sampling.Temperature),
		top_k:       C.int32_t(sampling.TopK),
		top_p:       C.float(sampling.TopP),
		seed:        C.uint64_t(sampling.Seed),
	}
	var sequence C.int64_t
	err := g.use(func() error {
		ids := (*C.int32_t)(unsafe.SliceData(prompt))
		return takeError(C.pb_generator_add(g.handle, ids, C.size_t(len(prompt)), &settings, &sequence))
	})
	return int64(sequence), err
}

// Remove drops a sequence, unless it has left already.
func (g *Generator) Remove(sequence int64) {
	g.turn.Lock()
	defer g.turn.Unlock()
	C.pb_generator_remove(g.handle, C.int64_t(sequence))
}

// Len is how many sequences are running or waiting.
func (g *Generator) Len() int {
	g.turn.Lock()
	defer g.turn.Unlock()
	return int(C.pb_generator_count(g.handle))
}

// Step runs the model once. A sequence gives no token while its prompt is being read.
func (g *Generator) Step() (tokens []Token, err error) {
	err = g.use(func() error {
		var first *C.pb_token
		var count C.size_t
		failure := C.pb_generator_step(g.handle, &first, &count)
		for _, each := range unsafe.Slice(first, count) {
			tokens = append(tokens, Token{int64(each.sequence), int32(each.id), Ending(each.ending), copyError(each.error)})
		}
		return takeError(failure)
	})
	return tokens, err
}
