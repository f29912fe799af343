// Package startup keeps the garbage collector off while the program starts.
// Google's SDK allocates enough in its initialisers to set off a collection,
// which would be a fifth of a hook's time. This package imports so little that
// it is initialised before them.
package startup

import "runtime/debug"

var gcPercent = debug.SetGCPercent(-1)

// Done lets the collector run.
func Done() { debug.SetGCPercent(gcPercent) }
