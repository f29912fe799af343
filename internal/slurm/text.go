package slurm

import (
	"fmt"
	"strings"
	"unicode"
)

const (
	// MaxText is the length in bytes that CleanText cuts to.
	MaxText = 500
	maxName = 100
)

// CleanText makes text from elsewhere fit for a reason or a comment: one line of printable
// characters, with no double quotes and at most MaxText bytes.
func CleanText(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case r == '"':
			return '\''
		case !unicode.IsPrint(r):
			return ' '
		}
		return r
	}, text)
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > MaxText {
		text = strings.ToValidUTF8(text[:MaxText-len("...")], "") + "..."
	}
	return text
}

// typable reports whether r can be sent on scontrol's input. That goes through readline, where
// control characters, and in some locales all but ASCII, are editing keys; and nothing escapes a quote.
func typable(r rune) bool { return r >= ' ' && r <= '~' && r != '"' }

// checkName refuses what scontrol could take for anything but one name.
func checkName(kind, name string) error {
	odd := strings.ContainsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	})
	if odd || name == "" || len(name) > maxName || name[0] == '-' || strings.EqualFold(name, "ALL") {
		return fmt.Errorf("%q cannot be used as the name of one %s", excerpt([]byte(name)), kind)
	}
	return nil
}

func checkNodeNames(names []string) error {
	for _, name := range names {
		if err := checkName("node", name); err != nil {
			return err
		}
	}
	return nil
}
