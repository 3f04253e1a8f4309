// Functions whose accesses are known. tests/unit/known_types_test.cc reads the comments above them.
package main

import "sync/atomic"

type Entity struct {
	ID      int
	Updated int64
}

type Customer struct {
	Entity
	Tier int32
}

type Address struct {
	Zip, Floor int32
}

type Order struct {
	Customer *Customer
	Price    int
	Address  Address
	Fees     [4]int
	Next     *Order
}

type Quote struct {
	Bid, Ask int
}

type Branch struct {
	Key           int
	Lower, Higher *Branch
}

type Meter struct {
	Sent, Received int64
}

type Book struct {
	Orders    []Order
	Owned     []*Order
	Returns   []float64
	Quotes    map[int]Quote
	Customers map[int]*Customer
	Meter     *Meter
}

// accesses main.Order .Address.Floor
// accesses main.Order .Fees[]
func nestedMembers(order *Order, fee int) int {
	return int(order.Address.Floor) + order.Fees[fee&3]
}

// accesses main.Order .Customer
// accesses main.Customer .Updated
func embedded(order *Order) int64 { return order.Customer.Updated }

// accesses main.Order .Price
// accesses main.Order .Next
func ownList(order *Order) (sum int) {
	for ; order != nil; order = order.Next {
		sum += order.Price
	}
	return sum
}

// accesses main.Branch .Key
// accesses main.Branch .Lower
// accesses main.Branch .Higher
func ownTree(branch *Branch, key int) *Branch {
	for branch != nil && branch.Key != key {
		if key < branch.Key {
			branch = branch.Lower
		} else {
			branch = branch.Higher
		}
	}
	return branch
}

// accesses main.Book .Orders
// accesses main.Order .Price
func sliceOfObjects(book *Book) (sum int) {
	for place := range book.Orders {
		sum += book.Orders[place].Price
	}
	return sum
}

// accesses main.Book .Owned
// accesses *main.Order in main.Book.Owned[]
// accesses main.Order .Address.Zip
func sliceOfPointers(book *Book) (sum int32) {
	for _, order := range book.Owned {
		sum += order.Address.Zip
	}
	return sum
}

// accesses main.Book .Returns
// accesses float64 in main.Book.Returns[]
func sliceOfNumbers(book *Book) (sum float64) {
	for _, change := range book.Returns {
		sum += change
	}
	return sum
}

// accesses main.Book .Quotes
// accesses main.Quote .Ask
// may access runtime.g .stackguard0
// may access *main.Book or *main.Book in book or int in id
func mapOfObjects(book *Book, id int) int { return book.Quotes[id].Ask }

// accesses main.Book .Customers
// accesses map[int]*main.Customer .value
// accesses main.Customer .Tier
// may access runtime.g .stackguard0
// may access *main.Book or *main.Book in book or int in id
func mapOfPointers(book *Book, id int) int32 { return book.Customers[id].Tier }

// A test for nil reads the first member, and is not put down to it.
// accesses main.Book .Meter
// accesses main.Meter .Received
// may access main.Meter
// may access bool in runtime.arm64HasATOMICS
func countReceived(book *Book) { atomic.AddInt64(&book.Meter.Received, 1) }

// The linker keeps only what main can reach.
var functions = []any{
	nestedMembers, embedded, ownList, ownTree, sliceOfObjects, sliceOfPointers, sliceOfNumbers,
	mapOfObjects, mapOfPointers, countReceived,
}

func main() { println(functions[0]) }
