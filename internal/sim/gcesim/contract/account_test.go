package contract

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/auth/credentials/impersonate"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/gce"
	"github.com/slurm-gcpd/slurm-gcpd/internal/iam"
)

// clientWith returns a client that has exactly the permissions of some uses, or nil if there can be none.
func (p *project) clientWith(uses ...iam.Use) *gce.Client {
	granted := iam.Permissions(uses...)
	c, err := p.restrict(p, granted)
	if err != nil {
		p.cannotSettle("no account could be made for the role: %v", err)
		return nil
	}
	p.Cleanup(c.Close)
	const never = "compute.instances.stop" // which proves that the client is not the tester's own
	p.within(10*time.Minute, "the account has its role and no more", func() bool {
		lacking, err := c.Lacking(p.ctx, gce.ProjectResource(p.id), append(slices.Clone(granted), never))
		return err == nil && slices.Equal(lacking, []string{never})
	})
	return c
}

// asNewAccount is how a real project restricts a client.
func asNewAccount(p *project, permissions []string) (*gce.Client, error) {
	email, err := newAccount(p.ctx, p.T, p.id, p.prefix, permissions)
	if err != nil {
		return nil, err
	}
	credentials, err := impersonate.NewCredentials(&impersonate.CredentialsOptions{TargetPrincipal: email, Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"}})
	if err != nil {
		return nil, err
	}
	return gce.New(p.ctx, config.Compute{}, gce.Options{Transport: impersonation{credentials}, TestsPermissions: true})
}

// impersonation puts an account's token in place of the tester's.
type impersonation struct{ auth.TokenProvider }

func (i impersonation) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Header.Get("Authorization") != "" {
		token, err := i.Token(request.Context())
		if err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+token.Value)
	}
	return http.DefaultTransport.RoundTrip(request)
}

// newAccount makes a service account with a role of its own, as an administrator would, until the test ends.
func newAccount(ctx context.Context, t *testing.T, project, name string, permissions []string) (email string, err error) {
	gcloud := func(ctx context.Context, args ...string) (string, error) {
		var complaint strings.Builder
		command := exec.CommandContext(ctx, "gcloud", append(args, "--project="+project, "--quiet")...)
		command.Stderr = &complaint
		out, err := command.Output()
		if err != nil {
			return "", fmt.Errorf("gcloud %s %s: %w: %s", args[0], args[1], err, complaint.String())
		}
		return strings.TrimSpace(string(out)), nil
	}
	tester, err := gcloud(ctx, "config", "get-value", "account")
	email, role := name+"@"+project+".iam.gserviceaccount.com", strings.ReplaceAll(name, "-", "_")
	binding := []string{project, "--member=serviceAccount:" + email, "--role=projects/" + project + "/roles/" + role, "--condition=None"}
	for _, step := range []struct{ do, undo []string }{
		{[]string{"iam", "service-accounts", "create", name}, []string{"iam", "service-accounts", "delete", email}},
		{[]string{"iam", "roles", "create", role, "--permissions=" + strings.Join(permissions, ",")}, []string{"iam", "roles", "delete", role}},
		{append([]string{"projects", "add-iam-policy-binding"}, binding...), append([]string{"projects", "remove-iam-policy-binding"}, binding...)},
		{[]string{"iam", "service-accounts", "add-iam-policy-binding", email, "--member=user:" + tester, "--role=roles/iam.serviceAccountTokenCreator"}, nil},
	} {
		if err == nil {
			_, err = gcloud(ctx, step.do...)
		}
		if err == nil && step.undo != nil {
			t.Cleanup(func() {
				if _, err := gcloud(context.WithoutCancel(ctx), step.undo...); err != nil {
					t.Errorf("cleaning up: %v", err)
				}
			})
		}
	}
	return email, err
}

func TestUndoesWhatItHasMadeOfAnAccount(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	standIn := "#!/bin/sh\necho $1 $2 $3 >>" + dir + "/calls\n[ $2 != add-iam-policy-binding ]\n"
	if err := os.WriteFile(filepath.Join(dir, "gcloud"), []byte(standIn), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Run("binding refused", func(t *testing.T) {
		if _, err := newAccount(t.Context(), t, "p", "gcpd-test-1", []string{"compute.instances.get"}); err == nil {
			t.Error("the refusal is not reported")
		}
	})
	calls, err := os.ReadFile(filepath.Join(dir, "calls"))
	want := "config get-value account\niam service-accounts create\niam roles create\nprojects add-iam-policy-binding p\niam roles delete\niam service-accounts delete\n"
	if err != nil || string(calls) != want {
		t.Errorf("got %q, %v", calls, err)
	}
}
