module github.com/slurm-gcpd/slurm-gcpd

go 1.26.0

require (
	github.com/agnivade/levenshtein v1.2.2 // indirect
	golang.org/x/sys v0.51.0 // indirect
)
