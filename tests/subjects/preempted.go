// Stops the world over and over, so that a loop with no calls is preempted by a signal each time.
package main

import (
	"runtime"
	"time"
)

var total int

//go:noinline
func spin() {
	for {
		total++
	}
}

func spinner() {
	spin()
	total = 0
}

func main() {
	go spinner()
	var statistics runtime.MemStats
	for start := time.Now(); time.Since(start) < 2*time.Second; {
		runtime.ReadMemStats(&statistics)
	}
}
