//go:build !pb_runtime

// usage: example MINILM.pbart [TARGET]
//
// Builds and runs a small graph. Then runs MiniLM on four tokens, and prints a hash of the bits.
package main

import (
	"fmt"
	"log"
	"math"
	"os"

	"pb"
)

func must[T any](result T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return result
}

func run(program *pb.Program, inputs ...pb.Tensor) (string, []float32) {
	defer program.Close()
	context := must(program.NewContext())
	defer context.Close()
	return context.Device(), must(pb.Elements[float32](must(context.Run(0, inputs...))[0]))
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: example MINILM.pbart [TARGET]")
	}
	target := append(os.Args, "cpu")[2]

	graph := pb.NewGraph()
	defer graph.Close()
	x := graph.Input("x", pb.F32, 1, 3)
	w := graph.Weight("w", pb.NewTensor([]float32{1, -1, 2, 0, 3, 1}, 3, 2))
	graph.Output("y", graph.Op("relu", "", graph.Op("matmul", "", x, w)))
	device, y := run(must(graph.Compile(pb.With("target", target))), pb.NewTensor([]float32{1, 2, 3}, 1, 3))
	fmt.Println(device, y[0], y[1])

	row := func(tokens ...int64) pb.Tensor { return pb.NewTensor(tokens, 1, 4) }
	_, states := run(must(pb.Load(os.Args[1])), row(101, 7592, 2088, 102), row(1, 1, 1, 1), row(0, 0, 0, 0))
	var hash uint32
	for _, state := range states {
		hash = hash*31 + math.Float32bits(state)
	}
	fmt.Printf("%08x\n", hash)
}
