package report

import (
	"strings"
	"unicode/utf8"
)

const (
	home        = "\x1b[H"
	clearLine   = "\x1b[K"
	clearScreen = "\x1b[J" // from the cursor down
)

// Frame draws text over what a terminal shows. Clearing the screen first would
// flicker, and a frame that is too tall would scroll the problems out of sight.
// A size of zero is unknown.
func Frame(text string, width, height int) string {
	var out strings.Builder
	rows := 0
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if rows += 1 + max(0, visibleLength(line)-1)/max(1, width); width > 0 && height > 0 && rows > height-2 {
			out.WriteString("..." + clearLine + "\n")
			break
		}
		out.WriteString(line + clearLine + "\n")
	}
	return home + out.String() + clearScreen
}

func visibleLength(line string) (length int) {
	for {
		text, rest, more := strings.Cut(line, "\x1b[")
		if length += utf8.RuneCountInString(text); !more {
			return length
		}
		_, line, _ = strings.Cut(rest, "m")
	}
}
