// Prints an address in one of its functions, with the line and name that the runtime gives it.
package main

import (
	"fmt"
	"runtime"
)

//go:noinline
func cold() {
	pc, _, line, _ := runtime.Caller(0)
	fmt.Printf("%d %d %s", pc, line, runtime.FuncForPC(pc).Name())
}

func main() {
	cold()
}
