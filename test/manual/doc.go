// Package manual reads the pages of the manual as scripts, so that tests can run what they show.
//
// A "console" block is commands, each after "$ ", and their output, in which "..." stands for any text.
// A "diff" block is an edit of the config. A comment "<!-- test: WORDS -->" has the test do what a
// reader cannot, such as cause a stockout. After "rehearsal", the page's first "toml" block is the config.
// An "sh" block needs Google or a real host, and is not run.
package manual
