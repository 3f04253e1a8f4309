// A plain loop over a slice of pointers, whose load of each field overwrites its own base.
package main

import (
	"fmt"
	"math/rand"
)

type Account struct {
	History [16]int64
	Balance int64
}

//go:noinline
func total(accounts []*Account) (sum int64) {
	for _, account := range accounts {
		sum += account.Balance
	}
	return sum
}

func main() {
	accounts := make([]*Account, 1_000_000)
	for _, place := range rand.Perm(len(accounts)) {
		accounts[place] = &Account{Balance: 1}
	}
	fmt.Println("ready")
	for total(accounts) != 0 {
	}
}
