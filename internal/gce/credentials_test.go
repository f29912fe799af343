package gce

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slurm-gcpd/slurm-gcpd/internal/config"
	"github.com/slurm-gcpd/slurm-gcpd/internal/sim/gcesim"
)

// issuer is a token endpoint in memory, in front of the simulated cloud, which
// takes only the newest token.
type issuer struct {
	world *world
	file  string
	key   []byte

	mu      sync.Mutex
	account string // the one that it knows
	status  int    // if set, its answer to everything
	issued  int
	expires time.Time
}

func withKeyFile(t *testing.T, test func(w *world, i *issuer)) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	simulate(t, gcesim.Options{Token: "none yet"}, func(w *world) {
		i := &issuer{
			world: w, file: filepath.Join(w.TempDir(), "key.json"), account: "first",
			key: pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		}
		i.writeKey("first")
		w.connect(config.Compute{Endpoint: "https://127.0.0.1:1", CredentialsFile: i.file}, Options{Transport: i})
		test(w, i)
	})
}

func (i *issuer) writeKey(account string) {
	i.world.must(os.WriteFile(i.file, fmt.Appendf(nil,
		`{"type":"service_account","client_email":%q,"private_key":%q,"token_uri":"https://127.0.0.1:1/token"}`, account, i.key), 0o600))
}

func (i *issuer) set(account string, status int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.account, i.status = account, status
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.mu.Lock()
	if r.URL.Path != "/token" {
		if time.Now().After(i.expires) {
			i.world.cloud.SetToken("expired")
		}
		i.mu.Unlock()
		return i.world.cloud.Transport().RoundTrip(r)
	}
	defer i.mu.Unlock()
	var claims struct {
		Account string `json:"iss"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(strings.Split(r.FormValue("assertion"), ".")[1])
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(payload, &claims); err != nil {
		return nil, err
	}
	reply := httptest.NewRecorder()
	switch {
	case i.status != 0:
		reply.WriteHeader(i.status)
	case claims.Account != i.account:
		http.Error(reply, `{"error":"invalid_grant"}`, http.StatusBadRequest)
	default:
		i.issued, i.expires = i.issued+1, time.Now().Add(time.Hour)
		token := fmt.Sprint("token-", i.issued)
		i.world.cloud.SetToken(token)
		_, err = fmt.Fprintf(reply, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, token)
	}
	return reply.Result(), err
}

func (w *world) tryRead() Class {
	_, err := w.client.Zones(w.Context(), project, region)
	return ClassOf(err)
}

func TestTokensAreSharedAndRenewed(t *testing.T) {
	withKeyFile(t, func(w *world, i *issuer) {
		w.createEach(w.creation(nil, zoneA), 20)
		expect(w, "tokens", i.issued, 1)
		time.Sleep(2 * time.Hour)
		expect(w, "once expired", w.tryRead(), "")
		w.cloud.SetToken("revoked")
		w.deleteEach(w.addVMs(20, zoneB))
		expect(w, "tokens", i.issued, 3)
	})
}

func TestARotatedKeyIsPickedUp(t *testing.T) {
	withKeyFile(t, func(w *world, i *issuer) {
		cr := w.creation([]string{"n"}, zoneA)
		cr.Accepted = func(Operation, []string) {
			i.set("second", 0)
			w.cloud.SetToken("revoked")
			expect(w, "with a revoked key", w.tryRead(), Credentials)
			time.AfterFunc(5*time.Minute, func() { i.writeKey("second") })
		}
		expect(w, "a create that was under way", w.create(cr), "made:1")
	})
}

func TestATokenServiceOutageIsNoRefusal(t *testing.T) {
	for _, status := range []int{429, 500, 502, 503, 504} {
		withKeyFile(t, func(w *world, i *issuer) {
			i.set("first", status)
			expect(w, http.StatusText(status), w.tryRead(), Unavailable)
			i.set("first", 0)
			expect(w, "afterwards", w.tryRead(), "")
		})
	}
}

func TestABadKeyFileIsReportedAndNotQuoted(t *testing.T) {
	withKeyFile(t, func(w *world, i *issuer) {
		for _, text := range []string{"", "secret", `{"secret":1}`, `{"type":"service_account","client_email":"a","private_key":"secret","token_uri":"https://127.0.0.1:1/token"}`} {
			w.must(os.WriteFile(i.file, []byte(text), 0o600))
			if _, err := w.client.Zones(w.Context(), project, region); ClassOf(err) != Credentials || strings.Contains(err.Error(), "secret") {
				w.Errorf("%q: got %v", text, err)
			}
		}
		w.must(os.Remove(i.file))
		expect(w, "without a file", w.tryRead(), Credentials)
		i.writeKey("first")
		expect(w, "once fixed", w.tryRead(), "")
	})
}
