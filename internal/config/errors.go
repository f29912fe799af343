package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxProblems bounds a report, and the work of finding each problem's line.
const maxProblems = 100

// Problem is one mistake in a file.
type Problem struct {
	File       string `json:"file"`
	Line       int    `json:"line,omitempty"` // 0 if no line is to blame
	Key        string `json:"key,omitempty"`  // dotted, from the top of the file
	Message    string `json:"message"`
	Suggestion string `json:"suggestion,omitempty"` // the key or value that was probably meant
}

// Place returns "file:line: key", without the parts that are unknown.
func (p Problem) Place() string {
	place := p.File
	if p.Line > 0 {
		place += fmt.Sprintf(":%d", p.Line)
	}
	if p.Key != "" {
		place += ": " + p.Key
	}
	return place
}

// Text returns the message with its suggestion.
func (p Problem) Text() string {
	if p.Suggestion == "" {
		return p.Message
	}
	return fmt.Sprintf("%s; did you mean %q?", p.Message, p.Suggestion)
}

// Error holds the mistakes in a file, in the order of their lines.
type Error struct {
	Problems []Problem
	Omitted  int // further problems, past the first hundred
}

// Error returns a line for each problem.
func (e *Error) Error() string {
	var lines []string
	for _, p := range e.Problems {
		lines = append(lines, p.Place()+": "+p.Text())
	}
	if e.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", e.Omitted))
	}
	return strings.Join(lines, "\n")
}

// nearest returns the candidate that word is a slip for, or "".
func nearest(word string, candidates []string) string {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	word = fold.Replace(strings.ToLower(word))
	if len(word) > 2*maxNameLen {
		return ""
	}
	best, bestDistance := "", min(2, len(word)/2)+1
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(word, fold.Replace(strings.ToLower(candidate)))
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// nearestKey also finds a key that is longer or shorter by whole words, as
// instance_template is for "template".
func nearestKey(word string, keys []string) string {
	if key := nearest(word, keys); key != "" {
		return key
	}
	for _, key := range keys {
		if strings.Contains("_"+key+"_", "_"+word+"_") || strings.Contains("_"+word+"_", "_"+key+"_") {
			return key
		}
	}
	return ""
}

// quote shows a value from the file in a message.
func quote(text string) string {
	const limit = 100
	if len(text) > limit {
		return fmt.Sprintf("%q...", text[:limit])
	}
	return fmt.Sprintf("%q", text)
}
