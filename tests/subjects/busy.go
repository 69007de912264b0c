// busy MILLISECONDS: formats, hashes and sorts, and keeps the garbage collector busy.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"sort"
	"strconv"
	"time"
)

type index map[string]int

//go:noinline
func (words index) fill() {
	var keys []string
	for number := 0; number < 5000; number++ {
		keys = append(keys, fmt.Sprint("key ", number))
		words[keys[number]] = number
	}
	sort.Strings(keys)
	json.Marshal(words)
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	fmt.Println("ready")
	for end := time.Now().Add(time.Duration(milliseconds) * time.Millisecond); time.Now().Before(end); {
		index{}.fill()
	}
}
