// Package deploy applies the OpenTofu module to a mock of Google's provider, and tests what it
// renders. It needs OpenTofu, so it has a build tag: run "make test-deploy" or "make test-deploy-vms".
package deploy
