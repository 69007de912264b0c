// Computes in a leaf function, and then reads the clock, which Go does on another stack.
package main

import "time"

//go:noinline
func leaf(sum int) int {
	for i := 0; i < 100000; i++ {
		sum += i ^ sum
	}
	return sum
}

//go:noinline
func compute() (sum int) {
	for start := time.Now(); time.Since(start) < 700*time.Millisecond; {
		sum = leaf(sum)
	}
	return sum
}

//go:noinline
func watchClock() {
	for start := time.Now(); time.Since(start) < 700*time.Millisecond; {
	}
}

func main() {
	compute()
	watchClock()
}
