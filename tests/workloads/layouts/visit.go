// Like visit.c. A test writes item.go.
package main

import (
	"os"
	"strconv"
	"unsafe"
)

//go:noinline
func visitItems(items []Item, visits int) (sum int64) {
	random := uint64(1)
	for ; visits > 0; visits-- {
		random = random*6364136223846793005 + 1
		item := &items[int(random>>33)&(len(items)-1)]
		sum += item.id + item.price + int64(item.stock)
	}
	return sum
}

func main() {
	count, _ := strconv.Atoi(os.Args[1])
	items := make([]Item, count)
	for i := range items {
		items[i].id = 1
	}
	sum := visitItems(items, 15_000_000)
	os.Stdout.WriteString(strconv.Itoa(int(unsafe.Sizeof(items[0]))) + " " + strconv.Itoa(int(sum)))
}
