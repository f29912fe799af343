package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"
)

const maxDepth = 32

// checkDepth refuses absurd nesting, on which the parser spends time and
// memory that grow with the square of the depth.
func checkDepth(text string) error {
	stringOrComment := regexp.MustCompile(`(?s:"""(?:\\.|.)*?"{3,5}|'''.*?'{3,5})|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*`)
	bare := stringOrComment.ReplaceAllStringFunc(text, func(match string) string {
		return strings.Repeat("\n", strings.Count(match, "\n"))
	})
	line, brackets, dots := 1, 0, 0
	for _, c := range bare {
		switch c {
		case '[', '{':
			brackets++
		case ']', '}':
			brackets = max(brackets-1, 0)
		case '.':
			dots++
		case ',', '=':
			dots = 0
		case '\n':
			line, dots = line+1, 0
		}
		if brackets+dots > maxDepth {
			message := fmt.Sprintf("nests more than %d deep; is it the right file?", maxDepth)
			return toml.ParseError{Message: message, Position: toml.Position{Line: line}}
		}
	}
	return nil
}
