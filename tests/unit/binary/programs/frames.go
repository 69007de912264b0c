// Makes each awkward kind of Go frame, between two stops at which a tracer starts and ends.
package main

import (
	"runtime"
	"syscall"
	"time"
)

var kept []byte

func init() {
	runtime.LockOSThread()
}

//go:noinline
func recurse(depth int) int {
	var pad [200]int
	if depth > 0 {
		pad[depth] = recurse(depth - 1)
	}
	return pad[depth] + 1
}

func raise(signal syscall.Signal) {
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), signal)
}

func main() {
	recurse(100) // so that the stack does not move while it is traced
	raise(syscall.SIGSTOP)

	recurse(3)
	time.Now()
	raise(syscall.SIGUSR1)
	kept = make([]byte, 1<<16) // allocates on the system stack
	raise(syscall.SIGSTOP)
}
