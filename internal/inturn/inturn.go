// Package inturn starts goroutines in a fixed order. They begin nanoseconds apart, which
// costs nothing in real time, and in virtual time makes one seed give one history.
package inturn

import (
	"sync"
	"time"
)

// Wait is the first thing that the ith of several goroutines does.
func Wait(i int) { time.Sleep(2 * time.Duration(i)) }

// Gather returns when all that happens at this moment has happened, and before the next in turn.
func Gather() { time.Sleep(time.Nanosecond) }

// Each runs f for every item at once, and waits for them all.
func Each[T any](items []T, f func(int, T)) {
	var all sync.WaitGroup
	for i, item := range items {
		all.Go(func() {
			Wait(i)
			f(i, item)
		})
	}
	all.Wait()
}
