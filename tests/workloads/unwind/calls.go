// Takes page faults under known callers, and prints them as calls.cc does.
package main

import (
	"fmt"
	"runtime"
	"syscall"
)

//go:noinline
func store(place *byte) { *place = 1 }

//go:noinline
func touch(scene string) {
	page, _ := syscall.Mmap(-1, 0, 4096, syscall.PROT_READ|syscall.PROT_WRITE,
		syscall.MAP_PRIVATE|syscall.MAP_ANON)
	callers := make([]uintptr, 100)
	fmt.Printf("%s %p", scene, &page[0])
	for _, caller := range callers[:runtime.Callers(2, callers)] {
		fmt.Printf(" %#x", caller)
	}
	fmt.Println()
	if scene == "frameless" {
		store(&page[0])
	} else {
		page[0] = 1
	}
}

//go:noinline
func descend(levels int, scene string) byte {
	var room [1000]byte
	room[levels] = 1
	if levels == 0 {
		touch(scene)
		return 0
	}
	return room[descend(levels-1, scene)]
}

func main() {
	descend(20, "deep")
	descend(1, "frameless")
}
