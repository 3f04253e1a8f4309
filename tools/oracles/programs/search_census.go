// Lists the blocks that an Index can reach, in the form that blocks.py reads.
package main

import (
	"bufio"
	"fmt"
	"os"
	"reflect"
	"unsafe"
)

// The start of runtime.hmap, as it is up to Go 1.23.
type mapHeader struct {
	count      int
	flags      uint8
	logBuckets uint8
	overflows  uint16
	seed       uint32
	buckets    unsafe.Pointer
	rest       [3]uintptr
}

const bucketSlots = 8

type census struct {
	out  *bufio.Writer
	seen map[uintptr]bool
}

// nameOf has a package's whole path, as DWARF has.
func nameOf(kind reflect.Type) string {
	if kind.PkgPath() == "" {
		return kind.String()
	}
	return kind.PkgPath() + "." + kind.Name()
}

func (c *census) note(start, size uintptr, name, member string) {
	fmt.Fprintf(c.out, "%#x\t%d\t%s\t%s\n", start, size, name, member)
}

func (c *census) noteElements(start uintptr, count int, element reflect.Type, owner string) {
	if element.Kind() == reflect.Struct {
		owner = ""
	}
	c.note(start, uintptr(count)*element.Size(), nameOf(element), owner)
}

func (c *census) noteBuckets(table reflect.Value) {
	header := (*mapHeader)(table.UnsafePointer())
	c.note(table.Pointer(), unsafe.Sizeof(*header), "runtime.hmap", "")
	name, key, value := table.Type().String(), table.Type().Key(), table.Type().Elem()
	c.note(table.Pointer(), unsafe.Sizeof(*header), name, "?")
	keys, values := bucketSlots*key.Size(), bucketSlots*value.Size()
	link := bucketSlots + keys + values
	for number := uintptr(0); number < 1<<header.logBuckets; number++ {
		bucket := unsafe.Add(header.buckets, number*(link+8))
		for ; bucket != nil; bucket = *(*unsafe.Pointer)(unsafe.Add(bucket, link)) {
			start := uintptr(bucket)
			c.note(start, bucketSlots, "runtime.bmap", "")
			c.note(start, bucketSlots, name, "?")
			c.note(start+bucketSlots, keys, name, ".key")
			c.noteElements(start+bucketSlots, bucketSlots, key, "?")
			c.note(start+bucketSlots+keys, values, name, ".value")
			c.noteElements(start+bucketSlots+keys, bucketSlots, value, "?")
			c.note(start+link, 8, "*runtime.bmap", "?")
		}
	}
}

// follow lists what a value points to. The owner is the name of an element of that.
func (c *census) follow(value reflect.Value, owner string) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() && !c.seen[value.Pointer()] {
			c.seen[value.Pointer()] = true
			c.noteElements(value.Pointer(), 1, value.Type().Elem(), owner)
			c.follow(value.Elem(), "?")
		}
	case reflect.Interface:
		c.follow(value.Elem(), "?")
	case reflect.Struct:
		for number := 0; number < value.NumField(); number++ {
			c.follow(value.Field(number), value.Type().String()+"."+value.Type().Field(number).Name+"[]")
		}
	case reflect.String:
		text := value.String()
		c.note((*reflect.StringHeader)(unsafe.Pointer(&text)).Data, uintptr(len(text)), "uint8", owner)
	case reflect.Slice:
		c.noteElements(value.Pointer(), value.Cap(), value.Type().Elem(), owner)
		if kind := value.Type().Elem().Kind(); kind == reflect.Pointer || kind == reflect.Interface {
			for number := 0; number < value.Len(); number++ {
				c.follow(value.Index(number), "?")
			}
		}
	case reflect.Map:
		c.noteBuckets(value)
		for entries := value.MapRange(); entries.Next(); {
			c.follow(entries.Key(), "?")
			c.follow(entries.Value(), "?")
		}
	}
}

func takeCensus(index *Index, path string) {
	file, err := os.Create(path)
	if err != nil {
		panic(err)
	}
	defer file.Close()
	c := census{bufio.NewWriter(file), map[uintptr]bool{}}
	c.follow(reflect.ValueOf(index), "?")
	c.out.Flush()
}
